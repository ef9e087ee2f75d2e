package jsonstream_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/spanloom/spanloom/internal/jsonstream"
)

// split lists each record as LINE:TEXT without white space, and each fault as LINE!.
func split(src io.Reader) string {
	var got []string
	for r := jsonstream.NewReader(src, 64); ; {
		text, err := r.Next()
		if fault, ok := errors.AsType[*jsonstream.Error](err); ok {
			got = append(got, fmt.Sprint(fault.Line, "!"))
		} else if err != nil {
			return strings.Join(append(got, err.Error()), " ")
		} else {
			got = append(got, fmt.Sprint(r.Fault(nil).Line, ":", strings.Join(strings.Fields(string(text)), "")))
		}
	}
}

var streams = map[string]string{
	"": "",
	"\uFEFF{}\r\n\r\n\uFEFF{\"a\":\"}\\\"\"}":         `1:{} 3:{"a":"}\""}`,
	"\xff\xfe{\x00}\x00\n\x00":                        "1:{}",
	"{}{} [ ]\n[\n {\n  \"a\": [\n{},\n{}]\n },{}\n]": `1:{} 1:{} 3:{"a":[{},{}]} 7:{}`,
	"{}\n{\n{}":                             "1:{} 2! 3:{}",
	"{\"a\":\"cut\n{}":                      "1! 2:{}",
	"{\"a\":\n{}\n\n{}\n{}":                 "1! 2:{} 4:{} 5:{}",
	"{\"a\":[1,\n{}\n":                      "1! 2:{}",
	"oops\n[INFO] x\n42\n{}":                "1! 2! 3! 4:{}",
	"{\n \"a\": \"x,\n \"b\": {\n }\n}\n{}": "1! 6:{}",
	"[{},null,{}]":                          "1:{} 1! 1:{}",
	"[{},\n":                                "1:{} 2!",
	`{"a":"` + strings.Repeat("x", 99) + "\"}\n{}": "1! 2:{}",
	"{" + strings.Repeat("0", 99) + "\n0":          "1! 2!",
}

func TestRecordsAreFoundAndFaultsPassedOver(t *testing.T) {
	for stream, want := range streams {
		if got := split(strings.NewReader(stream)); got != strings.TrimSpace(want+" EOF") {
			t.Errorf("%q: got %s, want %s", stream, got, want)
		}
	}
}

func TestAFailingSourceIsNotTakenForABadLine(t *testing.T) {
	if got := split(io.MultiReader(strings.NewReader("{}\n{\"a\":\n"), iotest.ErrReader(errors.New("broken")))); got != "1:{} broken" {
		t.Error(got)
	}
}

func FuzzNext(f *testing.F) {
	for stream := range streams {
		f.Add(stream)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		if whole, slow := split(strings.NewReader(stream)), split(iotest.OneByteReader(strings.NewReader(stream))); whole != slow {
			t.Errorf("at once %s, byte by byte %s", whole, slow)
		}
	})
}
