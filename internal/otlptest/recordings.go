package otlptest

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Recording is an OTLP file from a real agent.
type Recording struct {
	Name, Path string
	Documents  []json.RawMessage
	Facts      Facts // From an independent count.
}

// Facts are the totals of some traces.
type Facts struct{ Traces, Spans, Errors, InputTokens, OutputTokens int }

// Add counts a trace.
func (f *Facts) Add(s *trace.Summary) {
	f.Traces++
	f.Spans += s.SpanCount
	f.Errors += s.ErrorCount
	f.InputTokens += int(s.Usage.Input.N())
	f.OutputTokens += int(s.Usage.Output.N())
}

// Recordings returns every OTLP recording that has facts.
func Recordings(t testing.TB) []Recording {
	t.Helper()
	table, err := os.ReadFile(testkit.Recording(t, "FACTS.tsv"))
	testkit.Must(t, err)
	rows := strings.Split(string(table), "\n")
	header := strings.Split(rows[0], "\t")
	var list []Recording
	for _, row := range rows {
		cells := strings.Split(row, "\t")
		if !strings.HasPrefix(cells[0], "otlp-") {
			continue
		}
		fact := func(column string) int {
			n, err := strconv.Atoi(cells[slices.Index(header, column)])
			testkit.Must(t, err)
			return n
		}
		r := Recording{Name: cells[0], Path: testkit.Recording(t, cells[0])}
		r.Facts = Facts{fact("traces"), fact("spans"), fact("error_spans"), fact("llm_input_tokens"), fact("llm_output_tokens")}
		text, err := os.ReadFile(r.Path)
		testkit.Must(t, err)
		for dec := json.NewDecoder(bytes.NewReader(text)); dec.More(); {
			var document json.RawMessage
			testkit.Must(t, dec.Decode(&document))
			r.Documents = append(r.Documents, document)
		}
		list = append(list, r)
	}
	if len(list) == 0 {
		t.Fatal("FACTS.tsv lists no OTLP file")
	}
	return list
}
