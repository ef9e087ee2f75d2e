package api

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spanloom/spanloom/internal/httpio"
	"github.com/spanloom/spanloom/internal/when"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/trace"
)

// request reads parameters, and remembers the first that is wrong. An empty parameter is an absent one.
type request struct {
	*http.Request
	values url.Values
	known  map[string]bool
	err    error
}

func newRequest(r *http.Request) *request {
	values, err := url.ParseQuery(r.URL.RawQuery)
	return &request{r, values, map[string]bool{}, err}
}

// check refuses a wrong parameter, and one that nothing has read: a misspelt filter must not match everything.
func (r *request) check() error {
	for _, name := range slices.Sorted(maps.Keys(r.values)) {
		if !r.known[name] {
			r.fail(fmt.Errorf("%.40q is not a parameter here; these are: %s", name, strings.Join(slices.Sorted(maps.Keys(r.known)), ", ")))
		}
	}
	if r.err != nil {
		return &failure{r.err, http.StatusBadRequest}
	}
	return nil
}

func (r *request) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

func (r *request) texts(name string) []string {
	r.known[name] = true
	return slices.DeleteFunc(slices.Clone(r.values[name]), func(s string) bool { return s == "" })
}

func (r *request) text(name string) string {
	values := r.texts(name)
	if len(values) > 1 {
		r.fail(fmt.Errorf("%s is given more than once", name))
	}
	return strings.Join(values, "")
}

// parsed returns a parameter's value, or nil if it is absent.
func parsed[T any](r *request, name string, parse func(string) (T, error)) *T {
	text := r.text(name)
	if text == "" {
		return nil
	}
	value, err := parse(text)
	if err != nil {
		r.fail(fmt.Errorf("%s: %w", name, err))
	}
	return &value
}

func or[T any](value *T, otherwise T) T {
	if value == nil {
		return otherwise
	}
	return *value
}

func (r *request) truth(name string) *bool {
	return parsed(r, name, func(text string) (bool, error) {
		value, err := strconv.ParseBool(text)
		if err != nil {
			return false, errors.New("must be true or false")
		}
		return value, nil
	})
}

func (r *request) flag(name string) bool { return or(r.truth(name), false) }

func (r *request) number(name string, least, most, otherwise int) int {
	return or(parsed(r, name, func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least || n > most {
			return otherwise, fmt.Errorf("must be a whole number from %d to %d", least, most)
		}
		return n, nil
	}), otherwise)
}

func (r *request) limit(otherwise int) int { return r.number("limit", 1, sinks.MaxLimit, otherwise) }

// offset reads the cursor of a listing that is worked out whole for each page.
func (r *request) offset() int { return r.number("cursor", 0, math.MaxInt/2, 0) }

func nextOffset(offset, total int) *string {
	if offset >= total {
		return nil
	}
	return new(strconv.Itoa(offset))
}

func (r *request) enum(name string, into encoding.TextUnmarshaler) {
	r.fail(into.UnmarshalText([]byte(r.text(name))))
}

// body reads a small JSON body that has no unknown field.
func (r *request) body(into any) {
	body, err := httpio.Body(r.Request, 1<<20)
	if err == nil {
		dec := json.NewDecoder(body)
		dec.DisallowUnknownFields()
		if err = dec.Decode(into); err == nil && dec.More() {
			err = errors.New("it has more than one value")
		}
	}
	if err != nil {
		r.fail(fmt.Errorf("read the body as JSON: %w", err))
	}
}

// filters reads what selects turns by their summaries. Values are masked as the stored ones were.
func (a *API) filters(r *request) sinks.Query {
	window, err := when.Flags{Since: r.text("since"), Until: r.text("until"), Around: r.text("around")}.Window(time.Now().UTC())
	r.fail(err)
	name := func(parameter string) string { return a.cfg.Redactor.Name(r.text(parameter)) }
	q := sinks.Query{
		Since: window.Since, Until: window.Until, Session: r.text("session"), User: a.cfg.Redactor.Identity(r.text("user")),
		Agent: name("agent"), Service: name("service"), Environment: name("environment"), Tool: name("tool"), Model: name("model"),
		Kept: r.truth("kept"), MinDuration: or(parsed(r, "min_duration", when.Duration), 0), MinTokens: int64(r.number("min_tokens", 0, math.MaxInt, 0)),
	}
	r.enum("status", &q.Status)
	r.enum("risk", &q.MinRisk)
	if least := parsed(r, "min_cost", dollars); least != nil {
		meter := a.cfg.Prices.Meter()
		q.Where = func(s *trace.Summary) bool {
			bill := meter.Turn(s)
			return or(bill.Money().USD, -1) >= *least
		}
	}
	return q
}

func dollars(text string) (float64, error) {
	usd, err := strconv.ParseFloat(strings.TrimPrefix(text, "$"), 64)
	if err != nil || !(usd >= 0) {
		return 0, errors.New("must be a number of US dollars, such as 0.25")
	}
	return usd, nil
}
