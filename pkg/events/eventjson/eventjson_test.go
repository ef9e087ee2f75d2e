package eventjson_test

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/events/eventjson"
	"github.com/spanloom/spanloom/pkg/redact"
)

const everyField = `{"session":"s","kind":"span","time":"2027-01-02T02:14:07.000000001Z","trace_id":"4bf92f3577b34da6a3ce929d0e0e4736",` +
	`"span_id":"00f067aa0ba902b7","parent_span_id":"a3ce929d0e0e4736","iteration":2,"call_id":"c","type":"tool","name":"<n>","origin":"otlp",` +
	`"agent":"a","user":"u","service":"v","environment":"e","instance":"i","runtime":"r","component":"c","feature":"f","model":"m","provider":"p",` +
	`"usage":{"input":5,"output":0,"cache_read":3,"cache_write":2,"reasoning":0},"first_token_ms":0.25,"duration_ms":1234.567891,"count":3,` +
	`"status":"interrupted","error":"x","error_type":"y","input_chars":9,"output_chars":8,"otel":{"name":"n","kind":3,"resource":{"k":1}},` +
	`"stamped":true,"background":true,"remote":true,"inputs":{"id": 18446744073709551617},"outputs":"text",` +
	`"attributes":{"n":9007199254740993,"f":1.0,"list":[1, 2],"none":null,"agent.decision.risk":"write"}}` + "\n"

func TestEveryFieldComesBackByteForByte(t *testing.T) {
	e, err := eventjson.Parse([]byte(everyField), 0)
	if err != nil {
		t.Fatal(err)
	}
	var line strings.Builder
	if err := eventjson.Write(&line, &e); err != nil || line.String() != everyField || e.Risk != events.Write {
		t.Errorf("%v\n%s", err, cmp.Diff(everyField, line.String()))
	}
}

func TestAttributesKeepTheTypesThatJSONLacks(t *testing.T) {
	attrs := events.Attrs{events.String("text", "NaN"), events.Bytes("bytes", []byte{0xff, 0}), events.Float("nan", math.NaN()), events.Float("inf", math.Inf(1))}
	e := events.Event{Session: "s", Head: events.Head{Kind: "k", Time: 1, Risk: events.Write, Source: new(events.Source)}, Body: events.Body{
		Attrs: attrs, OTel: &events.OTel{Resource: attrs, ScopeAttrs: attrs, Events: []events.OTelEvent{{Time: 1, Attrs: attrs}}, Links: []events.OTelLink{{Attrs: attrs}}},
	}}
	var line bytes.Buffer
	if err := eventjson.Write(&line, &e); err != nil {
		t.Fatal(err)
	}
	if back, err := eventjson.Parse(line.Bytes(), 0); err != nil || !cmp.Equal(e, back) {
		t.Errorf("%v\n%s", err, cmp.Diff(e, back))
	}
}

func TestOtherSpellingsGiveTheSameEvent(t *testing.T) {
	for plain, others := range map[string][]string{
		`"kind":"pre_tool"`: {`"kind":"PRE_TOOL"`, `"kind":"preTool"`, `"kind":"pre_tool","name":null,"inputs":null`},
		`"time":"2027-01-02T02:14:07.5Z"`: {
			`"time":1798856047500`, `"time":"1798856047500"`, `"time":1.7988560475e12`, `"time":"2027-01-02 11:14:07.5+09:00"`,
			`"time":"2027-01-02T02:14:07.5+0000"`,
		},
		`"trace_id":"t","parent_span_id":"p"`: {`"tags":{"aimon.trace_id":"t","aimon.parent_span_id":"p"}`},
		`"iteration":1,"usage":{"input":5}`:   {`"iteration":"1","usage":{"input":"5"}`, `"iteration":1.0,"usage":{"input":5.0}`},
		`"call_id":"7"`:                       {`"call_id":7`},
		`"attributes":{"tenant":"a"}`:         {`"tenant":"a"`, `"tags":{"tenant":"a"}`},
		`"status":"error","error":"x"`:        {`"error":"x"`, `"status":"ERROR","error":"x"`},
	} {
		parse := func(fields string) events.Event {
			e, err := eventjson.Parse([]byte(`{"session":"s","kind":"k",`+fields+`}`), 1)
			if err != nil {
				t.Fatalf("%s: %v", fields, err)
			}
			return e
		}
		for _, other := range others {
			if diff := cmp.Diff(parse(plain), parse(other)); diff != "" {
				t.Errorf("%s:\n%s", other, diff)
			}
		}
	}
}

func TestErrorsNameTheFieldAndNotItsValue(t *testing.T) {
	for fields, cause := range map[string]string{
		`"session":" "`:                         `"session" is required`,
		`"kind":""`:                             `"kind" is required`,
		`"kind":"span_started"`:                 `"span_id" is required`,
		`"name":["private"]`:                    `"name" must be text`,
		`"time":"private"`:                      "RFC 3339",
		`"time":"2027-01-02T02:14:07"`:          "with a zone",
		`"time":1798856047`:                     "epoch seconds",
		`"time":1798856047000000`:               "epoch milliseconds",
		`"time":"NaN"`:                          `"time" must`,
		`"status":"private"`:                    "ok, error or interrupted",
		`"status":"abandoned"`:                  "ok, error or interrupted",
		`"type":"private"`:                      "turn, iteration",
		`"iteration":1.5`:                       "whole number",
		`"usage":{"input":-1}`:                  "whole number",
		`"usage":{"prompt_tokens":1}`:           "is not one of input",
		`"attributes":"private"`:                "must be an object",
		`"inputs":private`:                      "not valid JSON",
		`"a":` + strings.Repeat("[", 1e6):       "exceeded max depth",
		strings.Repeat(`"a":1,`, 1e5) + `"b":1`: "limit of 65536 attributes",
		`"session":"` + strings.Repeat("s", events.MaxSessionLen+1) + `"`: "over the limit",
	} {
		_, err := eventjson.Parse([]byte(`{"session":"s","kind":"k",`+fields+`}`), 1)
		if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "private") {
			t.Errorf("%.40s: %v, want %s", fields, err, cause)
		}
	}
}

// What the gateway logs must fit a frame, and be an exact repeat once replay has printed it.
func FuzzParse(f *testing.F) {
	f.Add([]byte(everyField))
	f.Add([]byte("{\"session\":\"s\",\"kind\":\"postTool\",\"error\":{\"a\":1},\"inputs\":[\n1],\"x\":\"\xff\\ud800\",\"time\":1e12}"))
	f.Fuzz(func(t *testing.T, text []byte) {
		logged := func(text []byte) (line []byte, err error) {
			e, err := eventjson.Parse(text, 1)
			if err != nil {
				return nil, err
			}
			e.Session = redact.Clean(e.Session)
			redact.Default().Event(&e)
			list, err := events.Decode(events.Encode([]events.Event{e})[0])
			var b bytes.Buffer
			if err != nil || eventjson.Write(&b, &list[0]) != nil {
				t.Fatalf("%+v does not pass through a frame: %v", e, err)
			}
			return b.Bytes(), nil
		}
		first, err := logged(text)
		if err != nil {
			return
		}
		if second, err := logged(first); !bytes.Equal(first, second) {
			t.Fatalf("%s%s%v", first, second, err)
		}
	})
}

func Example() {
	e, err := eventjson.Parse([]byte(`{"session":"s-1","kind":"IterationStarted","iteration":1,"time":1798856047000}`), 0)
	if err == nil {
		err = eventjson.Write(os.Stdout, &e)
	}
	if err != nil {
		fmt.Println(err)
	}
	// Output: {"session":"s-1","kind":"iteration_started","time":"2027-01-02T02:14:07Z","iteration":1}
}
