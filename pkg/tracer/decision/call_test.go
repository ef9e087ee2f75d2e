package decision_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/spanloom/spanloom/internal/testkit"
	tt "github.com/spanloom/spanloom/internal/tracertest"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/risk"
	"github.com/spanloom/spanloom/pkg/tracer"
	"github.com/spanloom/spanloom/pkg/tracer/decision"
)

func runs(context.Context) (bool, error) { return true, nil }

func TestDeclarationIsOnTheSpanInSummaryMode(t *testing.T) {
	r := tt.Start(t, tracer.Config{})
	understated := cleanUp
	understated.Risk = events.Read
	for _, gate := range []*decision.Gate{nil, {Approve: func(context.Context, decision.Call) error { return nil }}} {
		for declared, want := range map[decision.Decision]string{
			cleanUp:     "destructive|declared||a.txt|It is stale, and large|doc-7",
			understated: "destructive|derived|read|b.txt|It is stale, and large|doc-7",
			{}:          "destructive|derived||b.txt||",
		} {
			s := r.Turn(func(ctx context.Context) {
				_, err := decision.Run(ctx, gate, decision.Call{ID: "c", Name: "rm", Arguments: `{"path":"b.txt"}`, Declared: declared}, runs)
				testkit.Must(t, err)
			}).Span("rm")
			got := []string{s.Risk.String()}
			for _, key := range []string{risk.AttrSource, risk.AttrDeclared, events.AttrTarget, events.AttrReason, events.AttrContextSource} {
				got = append(got, tt.Attr(s, key))
			}
			tt.Equal(t, "decision", strings.Join(got, "|"), want)
			tt.Equal(t, "call", s.CallID+string(s.Inputs), `c{"path":"b.txt"}`)
		}
	}
}

func TestADerivedTargetGivesNoMaskedArgumentAway(t *testing.T) {
	r := tt.Start(t, tracer.Config{})
	for _, gate := range []*decision.Gate{nil, {}} {
		s := r.Turn(func(ctx context.Context) {
			_, _ = decision.Run(ctx, gate, decision.Call{Name: "delete_record", Arguments: `{"secret_id":"hunter"}`}, runs)
		}).Span("delete_record")
		tt.Equal(t, "decision", s.Risk.String()+" "+tt.Attr(s, events.AttrTarget), "destructive ***REDACTED***")
	}
	for _, e := range testkit.Logged(t, r.Bus) {
		if text := fmt.Sprintf("%+v", e); strings.Contains(text, "hunter") {
			t.Errorf("the log has %s", text)
		}
	}
}

func TestGateDecidesWithTracingOnOrOff(t *testing.T) {
	r := tt.Start(t, tracer.Config{})
	answer := func(err error) *decision.Gate {
		return &decision.Gate{Approve: func(context.Context, decision.Call) error { return err }}
	}
	no := errors.New("no")
	strict, err := risk.New(risk.Config{Rules: []risk.Rule{{Tool: "refund", Risk: events.Destructive}}})
	testkit.Must(t, err)
	wipe := decision.Call{Name: "Bash", Arguments: `{"command":"rm -rf data"}`, Declared: decision.Decision{Risk: events.Read}}
	for name, c := range map[string]struct {
		gate *decision.Gate
		call decision.Call
		want string
	}{
		"approved":      {answer(nil), wipe, "ok approved=true"},
		"denied":        {answer(no), wipe, "error permission_denied approved=false"},
		"paused":        {answer(tracer.ErrInterrupted), wipe, "interrupted approved=false"},
		"no one to ask": {&decision.Gate{}, wipe, "error permission_denied approved=false"},
		"declared":      {answer(no), decision.Call{Name: "run_job", Declared: cleanUp}, "error permission_denied approved=false"},
		"own table":     {&decision.Gate{Risk: strict}, decision.Call{Name: "refund"}, "error permission_denied approved=false"},
		"only a write":  {answer(no), decision.Call{Name: "write_file"}, "ok"},
		"no gate":       {nil, wipe, "ok"},
	} {
		try := func(ctx context.Context) {
			ran, err := decision.Run(ctx, c.gate, c.call, runs)
			tt.Equal(t, name+": ran", ran, strings.HasPrefix(c.want, "ok"))
			tt.Equal(t, name+": denied", errors.Is(err, decision.ErrDenied), !ran)
		}
		try(t.Context())
		s := r.Turn(try).Span(c.call.Name)
		got := strings.Fields(fmt.Sprint(s.Status, " ", s.ErrorType))
		for _, a := range s.Annotations {
			tt.Equal(t, name+": annotation", a.Kind, events.PermissionRequest)
			got = append(got, a.Attrs[0].Key+"="+a.Attrs[0].Value.String())
		}
		tt.Equal(t, name, strings.Join(got, " "), c.want)
	}
}
