package redact_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/redact"
)

func TestKeysDecideWhatIsMasked(t *testing.T) {
	r := redact.Default()
	check := func(keys string, value events.JSON, want string) {
		for key := range strings.SplitSeq(keys, ",") {
			b := events.Body{Inputs: `{"` + events.JSON(key) + `":` + value + `}`, Attrs: events.Attrs{events.FromJSON(key, value)}}
			if r.Body(&b); string(b.Inputs) != `{"`+key+`":`+want+`}` || string(b.Attrs[0].Value.JSON()) != want {
				t.Errorf("got %s and %s, want %s", b.Inputs, b.Attrs[0].Value.JSON(), want)
			}
		}
	}
	const sensitive = "token,api_key,Authorization,api-key,x-api-key,Api Key,password,secret,access_token,clientSecret,credentials,http.request.header.cookie"
	for _, value := range []events.JSON{`"x"`, `123456`, `{"a":["x"]}`} {
		check(sensitive, value, masked(`"«»"`))
	}
	check(sensitive, "true", "true")
	check("command,file_path,host,name,tokenizer,token_type,gen_ai.token.type,max_tokens,secretary,author", `"x"`, `"x"`)
	check("max_tokens,input_tokens,totalTokens,preTokens,tokens,token_id,secret_id,gen_ai.usage.cache_read.input_tokens,llm.token_count.prompt,time_to_first_token", "5", "5")
	check("tokens,access_tokens", `["x",1]`, masked(`["«»",1]`))
	check("order_id", `"4111111111111111"`, `"4111111111111111"`)
}

func TestPayloadsAreRewrittenAsText(t *testing.T) {
	for _, c := range [][2]string{
		{`{"a": [9007199254740993, 18446744073709551617, 1.10], "b":[{"Password":"x"}]}`, `{"a": [9007199254740993, 18446744073709551617, 1.10], "b":[{"Password":"«»"}]}`},
		{`"{\"a\":\"{\\\"token\\\":7}\",\"n\":1.0}"`, `"{\"a\":\"{\\\"token\\\":\\\"«»\\\"}\",\"n\":1.0}"`},
		{`{"pass\u0077ord":"x","a":"b\n` + canary + `","c":"\u0073` + canary[1:] + `"}`, `{"pass\u0077ord":"«»","a":"b\n«»","c":"«»"}`},
		{`{"` + canary + `":1}`, `{"«»":1}`},
		{`[{"name":"DB_PASSWORD","value":"x"},{"name":"HOME","value":"y"}]`, `[{"name":"DB_PASSWORD","value":"«»"},{"name":"HOME","value":"y"}]`},
		{`{"a\u0000":"\u0000 \\u0000 \ud800 \ud83d\ude42"}`, `{"a␀":"␀ \\u0000 ` + "\uFFFD" + ` 🙂"}`},
		{`"{\"a\":\"\\u0000\"}"`, `"{\"a\":\"\\u0000\"}"`},
		{`{"token":"x", oops`, `"{\"token\":\"«»\", oops"`},
		{`null`, `null`}, {`12`, `12`}, {`"token"`, `"token"`},
		{strings.Repeat("[", 1e5) + strings.Repeat("]", 1e5), strings.Repeat("[", 64) + `"…(truncated 199872 chars)"` + strings.Repeat("]", 64)},
	} {
		if got := inputs(redact.Default(), c[0]); got != masked(c[1]) {
			t.Errorf("%.200s\n got %.200s\nwant %.200s", c[0], got, masked(c[1]))
		}
	}
}

func everywhere(s string) events.Event {
	attrs := func() events.Attrs {
		return events.Attrs{events.String("a", s), events.Int(s, 1), events.Bytes("b", []byte("\xff"+s)), events.FromJSON("c", "["+events.Quote(s)+"]")}
	}
	return events.Event{
		Head: events.Head{
			Kind: events.Kind(s), Name: s, CallID: s, Model: s, Provider: s, Component: s, Feature: s,
			Source: &events.Source{Agent: s, User: s, Service: s, Environment: s, Instance: s, Runtime: s},
		},
		Body: events.Body{Error: s, ErrorType: s, Inputs: events.Quote(s), Outputs: events.JSON(s), Attrs: attrs(), OTel: &events.OTel{
			Name: s, TraceState: s, Resource: attrs(), ResourceSchema: s, Scope: s, ScopeVersion: s, ScopeAttrs: attrs(), ScopeSchema: s,
			Events: []events.OTelEvent{{Name: s, Attrs: attrs()}}, Links: []events.OTelLink{{TraceState: s, Attrs: attrs()}},
		}},
	}
}

func TestEveryFieldIsMaskedAndNothingSharedIsWritten(t *testing.T) {
	original := everywhere(canary)
	e := original
	redact.Default().Event(&e)
	if text := fmt.Sprintf("%+v %+v %+v", e, *e.Source, *e.OTel); strings.Contains(text, "canary") {
		t.Error(text)
	}
	if !reflect.DeepEqual(original, everywhere(canary)) {
		t.Error("the original changed")
	}
}

func TestCutsKeepWholeCharactersAndTheSize(t *testing.T) {
	r := must(t, redact.Config{MaxChars: 5})
	for _, c := range []struct {
		in, want events.JSON
		size     int
	}{
		{`"abcdefghij"`, `"abcde…(truncated 5 chars)"`, 10},
		{`"abcde"`, `"abcde"`, 0},
		{`null`, `null`, 0},
		{`"가나다\n\ud83d\ude42바사"`, `"가나다\n🙂…(truncated 2 chars)"`, 7},
		{`"abcdefg…(truncated 3 chars)"`, `"abcde…(truncated 5 chars)"`, 27},
		{events.Quote("ab " + canary), `"ab …(truncated 14 chars)"`, 3 + len(canary)},
	} {
		b := events.Body{Outputs: c.in, Error: "abcdefghij"}
		r.Body(&b)
		if r.Body(&b); b.Outputs != c.want || b.OutputSize != c.size || b.Error != "abcde…(truncated 5 chars)" {
			t.Errorf("%s: got %+v", c.in, b)
		}
	}
}

func TestACutPayloadKeepsItsStructure(t *testing.T) {
	payload := `{"content":"` + strings.Repeat(`줄\n`, 50_000) + `","rows":[` + strings.Repeat("1,", 50_000) + `1],"file_path":"/etc/app.conf"}`
	b := events.Body{Inputs: events.JSON(payload), Attrs: events.Attrs{events.String("messages", payload)}}
	redact.Default().Body(&b)
	for _, text := range []string{string(b.Inputs), b.Attrs[0].Value.String()} {
		var got struct {
			Content string
			Rows    []any
			Path    string `json:"file_path"`
		}
		err := json.Unmarshal([]byte(text), &got)
		if n := utf8.RuneCountInString(text); err != nil || n > redact.DefaultMaxChars || n < 8000 || got.Path != "/etc/app.conf" || len(got.Rows) < 1000 {
			t.Errorf("%v, %d characters, %q, %d rows", err, n, got.Path, len(got.Rows))
		}
	}
	if b.InputSize != utf8.RuneCountInString(payload) {
		t.Errorf("size %d", b.InputSize)
	}
}

func TestBlobsBecomeSizeAndHash(t *testing.T) {
	image := strings.Repeat("iVBORw0K", 250_000) + "AA=="
	b := events.Body{Outputs: events.JSON(`{"url":"data:image/png;base64,` + image + `"}`), Attrs: events.Attrs{events.Bytes("raw", make([]byte, 9000))}}
	redact.Default().Body(&b)
	if !strings.HasPrefix(string(b.Outputs), `{"url":"data:image/png;base64,[base64, 2000004 bytes, sha256 `) || len(b.Outputs) > 100 || b.OutputSize < len(image) ||
		!strings.HasPrefix(b.Attrs[0].Value.String(), "[binary, 9000 bytes, sha256 ") {
		t.Errorf("got %.300v", b)
	}
}

func TestLongListsAreBoundedAndTheLossStated(t *testing.T) {
	e := events.Event{Body: events.Body{Attrs: make(events.Attrs, 5000), OTel: &events.OTel{Events: make([]events.OTelEvent, 5000)}}}
	redact.Default().Event(&e)
	redact.Default().Event(&e)
	attrs, _ := e.Attrs.Get("spanloom.dropped_attributes")
	items, _ := e.Attrs.Get("spanloom.dropped_events_and_links")
	if len(e.Attrs) >= events.MaxAttrs || len(e.Attrs)-2+int(attrs.Int()) != 5000 || len(e.OTel.Events)+int(items.Int()) != 5000 || items.Int() == 0 {
		t.Errorf("%d attributes and %v dropped; %d events and %v dropped", len(e.Attrs), attrs, len(e.OTel.Events), items)
	}
}

func TestACustomRedactorThatFailsDropsTheContent(t *testing.T) {
	for name, custom := range map[string]func(*events.Body) error{
		"error": func(b *events.Body) error { b.Attrs[0].Key = "edited"; return errors.New("no") },
		"panic": func(*events.Body) error { panic("no") },
	} {
		original := everywhere("private")
		b := original.Body
		must(t, redact.Config{Custom: custom}).Body(&b)
		want := events.Body{Error: redact.Mask, ErrorType: "private", InputSize: 7, OutputSize: 7, Attrs: events.Attrs{events.Bool("spanloom.redaction_failed", true)}}
		if !reflect.DeepEqual(b, want) || original.Attrs[0].Key != "a" {
			t.Errorf("%s: got %+v", name, b)
		}
	}
}

func TestBuiltInRulesFollowACustomRedactorUnlessDisabled(t *testing.T) {
	custom := func(b *events.Body) error { b.Inputs = `{"token":"x"}`; return nil }
	if got := inputs(must(t, redact.Config{Custom: custom}), "1"); got != masked(`{"token":"«»"}`) {
		t.Error(got)
	}
	if text := `{"token":"` + canary + `"}`; inputs(must(t, redact.Config{Disabled: true}), text) != text {
		t.Error("masked though disabled")
	}
}

func TestSummaryKeepsSizesAndToolArguments(t *testing.T) {
	body := events.Body{Inputs: `"a\nb"`, Outputs: `{"a":1}`}
	for _, c := range []struct {
		capture redact.Capture
		head    events.Head
		want    events.Body
	}{
		{redact.Summary, events.Head{Kind: events.LLMFinished}, events.Body{InputSize: 3, OutputSize: 7}},
		{redact.Summary, events.Head{Kind: events.PostTool}, events.Body{Inputs: body.Inputs, OutputSize: 7}},
		{redact.Summary, events.Head{Kind: events.SpanStarted, Type: events.Tool}, events.Body{Inputs: body.Inputs, OutputSize: 7}},
		{redact.Full, events.Head{Kind: events.LLMFinished}, body},
	} {
		e := events.Event{Head: c.head, Body: body}
		c.capture.Apply(&e)
		if c.capture.Apply(&e); !reflect.DeepEqual(e.Body, c.want) {
			t.Errorf("%v of %s: got %+v", c.capture, e.Kind, e.Body)
		}
	}
}

const toolInput = `{"file_path":"/srv/app/internal/orders/handler.go","offset":120,"limit":40,"query":"orders that failed after the last deploy",` +
	`"filters":{"region":"eu-west-1","since":"2027-01-02T02:14:07Z","ids":[1042,1043,1077]},"max_tokens":512,"dry_run":false}`

func TestACleanEventAllocatesNothing(t *testing.T) {
	r, e := redact.Default(), everywhere("read_file")
	e.Inputs, e.Outputs = toolInput, toolInput
	if n := testing.AllocsPerRun(10, func() { r.Event(&e) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzEvent(f *testing.F) {
	for _, seed := range append(append(secrets, ordinary...), toolInput, `"{\"token\":[1]}"`) {
		f.Add(unmark.Replace(seed), uint8(100))
	}
	f.Fuzz(func(t *testing.T, s string, limit uint8) {
		r, e := must(t, redact.Config{MaxChars: int(limit)}), everywhere(s)
		r.Event(&e)
		for _, payload := range []events.JSON{e.Inputs, e.Outputs, e.Attrs[3].Value.JSON()} {
			if payload != "" && !json.Valid([]byte(payload)) || !utf8.ValidString(string(payload)) {
				t.Fatalf("invalid: %q", payload)
			}
		}
		again := e
		if r.Event(&again); !reflect.DeepEqual(e, again) {
			t.Fatalf("masked again:\n%+v\n%+v", e, again)
		}
		if text := s + " " + canary; strings.HasSuffix(r.Text(text), canary) {
			t.Fatalf("leaked from %q", text)
		}
	})
}

func BenchmarkBody(b *testing.B) {
	prose := events.Quote(strings.Repeat("The handler reads each order, checks its \"status\" and writes the total to the ledger.\n", 80))
	for name, payload := range map[string]events.JSON{"arguments": toolInput, "prose": prose} {
		b.Run(name, func(b *testing.B) {
			r, body := redact.Default(), events.Body{Inputs: payload}
			b.SetBytes(int64(len(payload)))
			for b.Loop() {
				r.Body(&body)
			}
		})
	}
}

func BenchmarkName(b *testing.B) {
	for r := redact.Default(); b.Loop(); {
		r.Name("read_file")
	}
}

func BenchmarkAttributes(b *testing.B) {
	body := events.Body{Attrs: events.Attrs{
		events.String("gen_ai.request.model", "claude-sonnet-4"), events.Int("gen_ai.usage.input_tokens", 1200),
		events.String("server.address", "api.example.com"), events.Float("temperature", 0.2), events.String("tenant", "acme"),
	}}
	for r := redact.Default(); b.Loop(); {
		r.Body(&body)
	}
}

func Example() {
	call := events.Event{Head: events.Head{Kind: events.PostTool}, Body: events.Body{
		Inputs:  `{"url":"postgres://app:hunter2@db/orders","api_key":"k","max_tokens":64}`,
		Outputs: `"42 rows"`,
	}}
	redact.Summary.Apply(&call)
	redact.Default().Event(&call)
	fmt.Println(call.Inputs, call.OutputSize)
	// Output: {"url":"postgres://app:***REDACTED***@db/orders","api_key":"***REDACTED***","max_tokens":64} 7
}
