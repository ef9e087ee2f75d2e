package tracer_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/tracer"
)

func Example() {
	ctx := context.Background()

	t, err := tracer.New(tracer.Config{Agent: "ops-bot", Environment: "prod"})
	if err != nil {
		log.Fatal(err)
	}
	defer func() {
		if err := t.Close(context.Background()); err != nil {
			log.Print(err) // Says how many events were lost.
		}
	}()

	ctx, turn := t.StartTurn(ctx, tracer.Turn{Session: "s-1", User: "u-7", Input: "Which port do we use?"})
	ctx, round := tracer.StartIteration(ctx, 1)
	read := tracer.Op{Type: events.Tool, Name: "read_file", CallID: "call-1", Input: map[string]any{"path": "app.conf"}}
	text, err := tracer.Run(ctx, read, func(context.Context) ([]byte, error) {
		return os.ReadFile("app.conf")
	})
	round.End(nil)
	turn.SetOutput(text)
	turn.End(err)
}

// A nil Tracer turns tracing off, and the code that is traced runs as before.
func ExampleRun() {
	var off *tracer.Tracer
	ctx, turn := off.StartTurn(context.Background(), tracer.Turn{Session: "s-1"})
	sum, err := tracer.Run(ctx, tracer.Op{Type: events.Tool, Name: "add"}, func(context.Context) (int, error) {
		return 2 + 3, nil
	})
	turn.End(err)
	fmt.Println(sum)
	// Output: 5
}

func ExampleInject() {
	ctx := context.Background() // Within a turn.

	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://researcher.internal/ask", nil)
	tracer.Inject(ctx, req.Header)
}

func ExampleTracer_Continue() {
	var t *tracer.Tracer // From New.

	http.HandleFunc("POST /ask", func(w http.ResponseWriter, r *http.Request) {
		ctx, span := t.Continue(r.Context(), r.Header, tracer.Turn{Agent: "researcher"})
		span.End(research(ctx, w))
	})
}

func research(_ context.Context, w http.ResponseWriter) error {
	_, err := fmt.Fprint(w, "Port 8080.")
	return err
}
