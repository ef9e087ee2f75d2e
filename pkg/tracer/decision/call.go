package decision

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/risk"
	"github.com/spanloom/spanloom/pkg/tracer"
)

// attrApproved holds a Gate's answer, on the permission_request annotation of the tool's span.
const attrApproved = "approved"

// Call is a tool call that a model asked for.
type Call struct {
	ID        string
	Name      string
	Arguments string // JSON.
	Declared  Decision
}

// Assign gives each of a reply's calls the declaration that the reply made of it, if it made one.
func Assign(reply string, calls []Call) {
	declared := Parse(reply)
	for _, matches := range []func(Decision, *Call) bool{
		func(d Decision, c *Call) bool { return d.Target != "" && c.mentions(string(events.Quote(d.Target))) },
		func(d Decision, c *Call) bool { return d.Target != "" && c.mentions(d.Target) },
		func(d Decision, _ *Call) bool { return d.Tool != "" || len(calls) == 1 },
	} {
		for i := range calls {
			c := &calls[i]
			j := slices.IndexFunc(declared, func(d Decision) bool {
				return (d.Tool == "" || strings.EqualFold(d.Tool, c.Name)) && matches(d, c)
			})
			if j >= 0 && c.Declared == (Decision{}) {
				c.Declared = declared[j]
				declared = slices.Delete(declared, j, j+1)
			}
		}
	}
}

func (c *Call) mentions(text string) bool { return strings.Contains(c.Arguments, text) }

// Attrs returns the attributes for the start of a tool's span. The risk goes in tracer.Op.
func (d Decision) Attrs() []events.Attr {
	return slices.DeleteFunc([]events.Attr{
		events.String(events.AttrReason, d.Reason),
		events.String(events.AttrContextSource, d.ContextSource),
		events.String(events.AttrTarget, d.Target),
	}, func(a events.Attr) bool { return a.Value.String() == "" })
}

// Gate stands before every call that is destructive, as declared or as its arguments show.
// It works the same when tracing is off.
type Gate struct {
	// Approve returns nil to let the call run. Its context is within the tool's span, and calls
	// may overlap. To pause the turn rather than fail the call, return tracer.ErrInterrupted.
	// If Approve is nil, every destructive call is denied.
	Approve func(context.Context, Call) error
	Risk    *risk.Table // Default risk.Default(). A span's target comes from the tracer's own table.
}

// ErrDenied is what Run's error wraps, beside the Gate's own, when the call was not made.
var ErrDenied error = denied{}

type denied struct{}

func (denied) Error() string     { return "the call was not approved" }
func (denied) ErrorType() string { return string(events.PermissionDenied) }

// Run is tracer.Run for a tool call, with its declaration on the span. The gate may be nil.
func Run[T any](ctx context.Context, gate *Gate, call Call, tool func(context.Context) (T, error)) (T, error) {
	start := events.Event{
		Head: events.Head{Kind: events.PreTool, Name: call.Name, Risk: call.Declared.Risk},
		Body: events.Body{Inputs: events.JSON(call.Arguments), Attrs: call.Declared.Attrs()},
	}
	if gate != nil { // The tracer's own rating comes too late to stop a call.
		cmp.Or(gate.Risk, risk.Default()).Apply(&start)
		// Deriving a target is left to the tracer, which knows what masking hides.
		start.Attrs = slices.DeleteFunc(start.Attrs, func(a events.Attr) bool {
			return a.Key == events.AttrTarget && a.Value.String() != call.Declared.Target
		})
	}
	op := tracer.Op{Type: events.Tool, Name: call.Name, CallID: call.ID, Input: start.Inputs, Risk: start.Risk}
	return tracer.Run(ctx, op, func(ctx context.Context) (none T, _ error) {
		if gate != nil && op.Risk == events.Destructive {
			if err := gate.ask(ctx, call); err != nil {
				return none, err
			}
		}
		return tool(ctx)
	}, start.Attrs...)
}

func (g *Gate) ask(ctx context.Context, call Call) (err error) {
	if g.Approve == nil {
		err = ErrDenied
	} else if refusal := g.Approve(ctx, call); refusal != nil {
		err = fmt.Errorf("%w: %w", ErrDenied, refusal)
	}
	tracer.FromContext(ctx).Note(events.PermissionRequest, events.Bool(attrApproved, err == nil))
	return err
}
