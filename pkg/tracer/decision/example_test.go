package decision_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/spanloom/spanloom/pkg/tracer/decision"
)

func deleteFile(context.Context) (string, error) { return "deleted", nil }

func Example() {
	ctx := context.Background() // Within a turn.

	// What a model answers when its system prompt includes decision.Prompt.
	reply := `<decision>{"tool": "delete_file", "target": "orders.csv", "risk": "write",
		"reason": "The runbook calls it stale", "context_source": "wiki/disk.md"}</decision>`
	calls := []decision.Call{{ID: "call-1", Name: "delete_file", Arguments: `{"path":"orders.csv"}`}}

	gate := &decision.Gate{Approve: func(_ context.Context, call decision.Call) error {
		return errors.New(call.Name + " needs a ticket")
	}}
	decision.Assign(reply, calls)
	_, err := decision.Run(ctx, gate, calls[0], deleteFile)

	fmt.Println(calls[0].Declared.ContextSource)
	fmt.Println(err)
	// Output:
	// wiki/disk.md
	// the call was not approved: delete_file needs a ticket
}
