package events

import (
	"errors"
	"strconv"

	"github.com/spanloom/spanloom/internal/wire"
)

// Usage counts tokens. Input includes CacheRead and CacheWrite, and Output
// includes Reasoning, whatever the provider's own convention.
type Usage struct {
	Input      Tokens `json:"input,omitzero"`
	Output     Tokens `json:"output,omitzero"`
	CacheRead  Tokens `json:"cache_read,omitzero"`
	CacheWrite Tokens `json:"cache_write,omitzero"`
	Reasoning  Tokens `json:"reasoning,omitzero"`
}

// Known reports whether any count was reported.
func (u Usage) Known() bool { return u != Usage{} }

// Add returns the sum. A count is unknown only if it is on both sides.
func (u Usage) Add(v Usage) Usage {
	return Usage{
		u.Input.Add(v.Input), u.Output.Add(v.Output),
		u.CacheRead.Add(v.CacheRead), u.CacheWrite.Add(v.CacheWrite), u.Reasoning.Add(v.Reasoning),
	}
}

// Fields lists the wire form. It is for the other packages of this module.
func (u *Usage) Fields(c *wire.Codec) {
	if c.Absent(*u == Usage{}) {
		return
	}
	r := c.Begin()
	for _, t := range [...]*Tokens{&u.Input, &u.Output, &u.CacheRead, &u.CacheWrite, &u.Reasoning} {
		n, known := t.N(), t.Known()
		if c.Count(&n, &known); known && c.Reading() {
			*t = Counted(n)
		}
	}
	c.End(r)
}

// Tokens is a count that may be unknown, which the zero value is.
type Tokens struct{ plusOne int64 }

// Counted returns a known count, or an unknown one if n is negative.
func Counted(n int64) Tokens { return Tokens{max(n+1, 0)} }

// Known reports whether the count was reported.
func (t Tokens) Known() bool { return t.plusOne > 0 }

// N returns the count, or 0 if it is unknown.
func (t Tokens) N() int64 { return max(t.plusOne-1, 0) }

// Equal reports whether t and u are the same count.
func (t Tokens) Equal(u Tokens) bool { return t == u }

// Add returns the sum of what is known.
func (t Tokens) Add(u Tokens) Tokens {
	if !t.Known() {
		return u
	}
	return Counted(t.N() + u.N())
}

// MarshalJSON writes a number, or null if the count is unknown.
func (t Tokens) MarshalJSON() ([]byte, error) {
	if !t.Known() {
		return []byte("null"), nil
	}
	return strconv.AppendInt(nil, t.N(), 10), nil
}

// UnmarshalJSON reads a whole number or null.
func (t *Tokens) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	n, err := strconv.ParseFloat(string(text), 64)
	if err != nil || n < 0 || n > 1<<53 || n != float64(int64(n)) {
		return errors.New("a token count must be a whole number, 0 or more")
	}
	*t = Counted(int64(n))
	return nil
}
