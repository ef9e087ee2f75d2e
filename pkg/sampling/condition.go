package sampling

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/vm"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Pricer returns a turn's cost in US dollars, as far as it is known.
type Pricer func(*trace.Summary) float64

// Condition is a compiled expression about a trace, in the language of
// expr-lang.org. It is safe for concurrent use.
type Condition struct {
	program *vm.Program
	price   Pricer
}

// facts are the names that an expression can use.
type facts struct {
	Agent        string        `expr:"agent"`
	User         string        `expr:"user"`
	Service      string        `expr:"service"`
	Environment  string        `expr:"environment"`
	Session      string        `expr:"session"`
	Status       string        `expr:"status"`
	Risk         string        `expr:"risk"`
	Reason       string        `expr:"reason"` // Of the verdict, in an exporter's filter.
	IsError      bool          `expr:"is_error"`
	Latency      time.Duration `expr:"latency"`
	Tokens       int64         `expr:"tokens"`
	InputTokens  int64         `expr:"input_tokens"`
	OutputTokens int64         `expr:"output_tokens"`
	Cost         float64       `expr:"cost"`
	Iterations   int           `expr:"iterations"`
	Spans        int           `expr:"spans"`
	Tools        []string      `expr:"tools"`
	Models       []string      `expr:"models"`
	Flags        []string      `expr:"flags"`
	// Attr returns the values that an attribute has on any span.
	Attr func(key string) []any `expr:"attr"`
}

// Compile checks an expression's names and types. price may be nil.
func Compile(expression string, price Pricer) (*Condition, error) {
	program, err := expr.Compile(expression, expr.Env(&facts{}), expr.AsBool())
	if at, ok := errors.AsType[*file.Error](err); ok {
		return nil, fmt.Errorf("%s, at character %d of %q", at.Message, at.From+1, expression)
	}
	if err != nil {
		return nil, err
	}
	if !strings.Contains(expression, "cost") {
		price = nil
	}
	return &Condition{program, price}, nil
}

// Match reports whether the condition holds for t. One that fails on the data,
// as when it compares text with a number, holds: a trace too many shows the
// mistake, and a trace lost would hide it.
func (c *Condition) Match(t *trace.Trace, loadPayloads func()) bool {
	f := facts{
		Agent: t.Agent, User: t.User, Service: t.Service, Environment: t.Environment, Session: t.Session,
		Status: t.Status.String(), Risk: t.Risk.String(), Reason: t.Reason, IsError: t.IsError(), Latency: t.Duration(),
		InputTokens: t.Usage.Input.N(), OutputTokens: t.Usage.Output.N(), Tokens: t.Usage.Input.N() + t.Usage.Output.N(),
		Iterations: t.Iterations, Spans: t.SpanCount, Flags: t.Flags.Names(),
		Attr: func(key string) []any {
			if loadPayloads != nil {
				loadPayloads()
			}
			return values(t.Spans, key)
		},
	}
	for i := range t.Tools {
		f.Tools = append(f.Tools, t.Tools[i].Name)
	}
	for i := range t.Models {
		f.Models = append(f.Models, t.Models[i].Model)
	}
	if c.price != nil {
		f.Cost = c.price(&t.Summary)
	}
	holds, err := expr.Run(c.program, &f)
	return err != nil || holds == true
}

func values(spans []trace.Span, key string) (list []any) {
	for i := range spans {
		v, ok := spans[i].Attrs.Get(key)
		switch {
		case !ok:
		case v.Type() == events.IntType:
			list = append(list, v.Int())
		case v.Type() == events.FloatType:
			list = append(list, v.Float())
		case v.Type() == events.BoolType:
			list = append(list, v.Bool())
		default:
			list = append(list, v.String())
		}
	}
	return list
}
