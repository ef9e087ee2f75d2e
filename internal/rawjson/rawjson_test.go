package rawjson_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/spanloom/spanloom/internal/rawjson"
)

func FuzzAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{
		``, ` `, `{}`, ` [ ] `, `{"a":[1,-0.5e+3,true,null,{"b":"\"\\\u00e9"}],"c":""}`, `[1,]`, `{"a"}`, `{"a":1,}`, `01`, `-`, `1.`, `1e`, `tru`,
		`"\x"`, `"\u12g4"`, `"\u12"`, "\"\n\"", "\"\xff\"", `[1 2]`, `{} {}`, `[}`, "[\r\n{\"a\" :\t1}\n]",
		`"a long line\n\"é\" \ud83d\ude42, half \ud83d\u0041 \ude42 and \\\\\/\b\\"`,
		strings.Repeat("[", rawjson.MaxDepth) + strings.Repeat("]", rawjson.MaxDepth),
		strings.Repeat("[", rawjson.MaxDepth+1) + strings.Repeat("]", rawjson.MaxDepth+1),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		valid := json.Valid([]byte(text))
		if err := rawjson.Check(text); (err == nil) != valid {
			t.Fatalf("Check says %v, and json.Valid %v", err, valid)
		}
		var quoted strings.Builder
		enc := json.NewEncoder(&quoted)
		if enc.SetEscapeHTML(false); enc.Encode(text) != nil || string(rawjson.AppendQuoted([]byte("x"), text))+"\n" != "x"+quoted.String() {
			t.Fatalf("AppendQuoted gives %s, want %s", rawjson.AppendQuoted(nil, text), &quoted)
		}
		var want string
		if strings.HasPrefix(text, `"`) && strings.HasSuffix(text, `"`) && utf8.ValidString(text) && json.Unmarshal([]byte(text), &want) == nil {
			if got := rawjson.Text(text); got != want || rawjson.End(text+`,"x"`, 0) != len(text) {
				t.Fatalf("Text gives %q, want %q; End gives %d", got, want, rawjson.End(text, 0))
			}
		}
		for _, value := range rawjson.Members(text) {
			if valid && !json.Valid([]byte(value)) {
				t.Fatalf("the member %q is no JSON", value)
			}
		}
		if line := rawjson.OneLine(text); valid && (!json.Valid([]byte(line)) || strings.ContainsAny(line, "\r\n") || rawjson.OneLine(line) != line) {
			t.Fatalf("OneLine gives %q", line)
		}
	})
}
