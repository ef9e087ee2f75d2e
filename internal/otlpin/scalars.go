package otlpin

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/tinylib/msgp/msgp"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/spanloom/spanloom/internal/otlpwire"
	"github.com/spanloom/spanloom/internal/rawjson"
)

// scalar writes a JSON value as a protobuf field. Its errors never quote the value, which has not been masked.
type scalar func(w *otlpwire.Writer, num protowire.Number, v string) error

// unquote returns what a string holds, and nothing for another value.
func unquote(v string) string {
	if v[0] != '"' {
		return ""
	}
	return rawjson.Text(v)
}

func text(w *otlpwire.Writer, num protowire.Number, v string) error {
	if v[0] != '"' {
		return errors.New("must be a string")
	}
	start := w.Begin(num)
	w.Buf = rawjson.AppendText(w.Buf, v[1:len(v)-1], "\uFFFD")
	w.End(start)
	return nil
}

func truth(w *otlpwire.Writer, num protowire.Number, v string) error {
	if v != "true" && v != "false" {
		return errors.New("must be true or false")
	}
	w.Varint(num, protowire.EncodeBool(v == "true"))
	return nil
}

// digits returns a number's text, whether or not it is in quotes.
func digits(v string) string { return strings.Trim(v, `"`) }

// whole reads a whole number exactly, even from a printer that wrote it as 1.7e+18.
func whole(v string) (*big.Int, bool) {
	s := digits(v)
	if f, err := strconv.ParseFloat(s, 64); err != nil || len(s) > 64 || !(math.Abs(f) >= 1 && math.Abs(f) < 1e20) {
		return new(big.Int), err == nil && f == 0
	}
	r, ok := new(big.Rat).SetString(s)
	if !ok || !r.IsInt() {
		return nil, false
	}
	return r.Num(), true
}

func integer(w *otlpwire.Writer, num protowire.Number, v string) error {
	n, err := strconv.ParseInt(digits(v), 10, 64)
	if err != nil {
		exact, ok := whole(v)
		if !ok || !exact.IsInt64() {
			return errors.New("must be a 64-bit integer")
		}
		n = exact.Int64()
	}
	w.Varint(num, uint64(n))
	return nil
}

func nanos(w *otlpwire.Writer, num protowire.Number, v string) error {
	n, err := strconv.ParseUint(digits(v), 10, 64)
	if err != nil {
		exact, ok := whole(v)
		if !ok || !exact.IsUint64() {
			return errors.New("must be nanoseconds since 1970")
		}
		n = exact.Uint64()
	}
	w.Fixed64(num, n)
	return nil
}

func double(w *otlpwire.Writer, num protowire.Number, v string) error {
	f, err := strconv.ParseFloat(digits(v), 64)
	if err != nil {
		return errors.New("must be a number")
	}
	w.Fixed64(num, math.Float64bits(f))
	return nil
}

func binary(w *otlpwire.Writer, num protowire.Number, v string) error {
	b, err := base64.StdEncoding.DecodeString(unquote(v))
	if err != nil || v[0] != '"' {
		return errors.New("must be base64")
	}
	w.Bytes(num, b)
	return nil
}

// id reads hex, as the specification has it, or base64, as protobuf's own printers write it.
func id(w *otlpwire.Writer, num protowire.Number, v string) error {
	var room [16]byte
	spelled := msgp.UnsafeBytes(unquote(v))
	b, err := hex.AppendDecode(room[:0], spelled)
	if err != nil {
		b, err = base64.StdEncoding.AppendDecode(room[:0], spelled)
	}
	if err != nil || v[0] != '"' {
		b = []byte{0} // Of no id's length, so that this span alone is rejected.
	}
	w.Bytes(num, b)
	return nil
}

func enum(prefix string, names ...string) scalar {
	return func(w *otlpwire.Writer, num protowire.Number, v string) error {
		if i := slices.Index(names, strings.TrimPrefix(strings.ToUpper(unquote(v)), prefix)); i >= 0 {
			w.Varint(num, uint64(i))
			return nil
		}
		return integer(w, num, v)
	}
}
