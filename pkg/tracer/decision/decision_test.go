package decision_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	tt "github.com/spanloom/spanloom/internal/tracertest"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/tracer/decision"
)

var cleanUp = decision.Decision{Tool: "rm", Target: "a.txt", Risk: events.Destructive, Reason: "It is stale, and large", ContextSource: "doc-7"}

const fields = `"tool": "rm", "target": "a.txt", "risk": "destructive", "reason": "It is stale, and large", "context_source": "doc-7"`

var spellings = map[string]string{
	"as asked":         `I will clean up. <decision>{` + fields + `}</decision> Done.`,
	"on several lines": "<decision>\r\n{\r\n  " + strings.ReplaceAll(fields, `", "`, "\",\r\n  \"") + "\r\n}\r\n</decision>",
	"fenced":           "< Decision id=1 >\n```json\n{" + fields + ",}\n```\n</DECISION>",
	"cut off":          `<decision>{` + strings.TrimSuffix(fields, `"`),
	"without tags":     "Here is my plan: {" + fields + "}",
	"single quotes":    `<decision>{` + strings.ReplaceAll(fields, `"`, `'`) + `}</decision>`,
	"bare values":      `<decision>{tool: rm, target: a.txt, risk: destructive, reason: It is stale, and large, context_source: doc-7}</decision>`,
	"markdown":         "- **Tool:** `rm`\n- **Target**: a.txt\n- **Risk level:** HIGH (irreversible)\n- **Reason:** It is stale, and large\n- **Context source:** doc-7\n",
	"camel case":       `<decision>{"toolName":"rm","target":"a\u002etxt","riskLevel":"write or delete","reason":"It is stale, and large","contextSource":"doc-7"}</decision>`,
	"as attributes":    `<decision ` + strings.NewReplacer(`": `, `=`, `, "`, ` `).Replace(fields[1:]) + ` />`,
	"as elements":      "<decision><tool>rm</tool><target>a.txt</target>\n<risk>destructive</risk>\n<reason>\nIt is stale, and large\n</reason><context_source>doc-7</context_source></decision>",
	"lists":            `<decision>{` + strings.NewReplacer(`"a.txt"`, `["a.txt"]`, `"doc-7"`, `["doc-7"]`).Replace(fields) + `}</decision>`,
}

func TestParseBearsWithWhatModelsWrite(t *testing.T) {
	for name, reply := range spellings {
		if got := decision.Parse(reply); !slices.Equal(got, []decision.Decision{cleanUp}) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestParseInventsNothing(t *testing.T) {
	for _, reply := range []string{"", "The reason: it was late.", "Reason: none\nTarget: 99%", "<decision></decision>", "</decision> risk: high"} {
		if got := decision.Parse(reply); len(got) != 0 {
			t.Errorf("%q gave %+v", reply, got)
		}
	}
}

func TestQuotedTextIsNotReadAsFields(t *testing.T) {
	got := decision.Parse(`<decision>{"risk": "destructive", "reason": "the page said \"ok\", risk: read"}</decision>`)
	tt.Equal(t, "declarations", fmt.Sprint(got), fmt.Sprint([]decision.Decision{{Risk: events.Destructive, Reason: `the page said "ok", risk: read`}}))
}

func TestEachCallGetsItsOwnDeclaration(t *testing.T) {
	declare := func(tool, target string) string {
		return fmt.Sprintf(`<decision>{"tool": %q, "target": %q, "reason": "%[1]s %[2]s"}</decision>`, tool, target)
	}
	calls := []decision.Call{
		{Name: "read", Arguments: `{"path":"log"}`},
		{Name: "rm", Arguments: `{"path":"log.1"}`},
		{Name: "rm", Arguments: `{"path":"log"}`},
		{Name: "shell", Arguments: `{"command":"truncate -s0 big"}`},
		{Name: "write", Arguments: `{"path":"other"}`},
		{Name: "rm", Arguments: `{"path":"undeclared"}`},
	}
	decision.Assign(declare("write", "the notes")+declare("RM", "log")+declare("rm", "log.1")+declare("", "big"), calls)
	for i, want := range []string{"", "rm log.1", "RM log", " big", "write the notes", ""} {
		tt.Equal(t, calls[i].Arguments, calls[i].Declared.Reason, want)
	}
}

func FuzzParse(f *testing.F) {
	for _, reply := range spellings {
		f.Add(reply)
	}
	f.Add(decision.Prompt)
	f.Add("risk: low\nreason: " + strings.Repeat("한 ", 600))
	f.Fuzz(func(t *testing.T, reply string) {
		list := decision.Parse(reply)
		if len(list) > 64 || slices.Contains(list, decision.Decision{}) {
			t.Fatalf("got %+v", list)
		}
		for _, d := range list {
			for _, text := range []string{d.Tool, d.Target, d.Reason, d.ContextSource} {
				if utf8.RuneCountInString(text) > 501 {
					t.Fatalf("a field is %d bytes long", len(text))
				}
			}
		}
		calls := []decision.Call{{Name: "rm", Arguments: reply}}
		if decision.Assign(reply, calls); calls[0].Declared != (decision.Decision{}) && !slices.Contains(list, calls[0].Declared) {
			t.Fatalf("assigned %+v, which was not declared", calls[0].Declared)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	for _, lines := range []int{100, 1000, 10_000} {
		reply := strings.Repeat("The target of this change is the retry budget, which the source raises twice.\n", lines) + spellings["as asked"]
		b.Run(fmt.Sprint(lines, " lines"), func(b *testing.B) {
			b.SetBytes(int64(len(reply)))
			for b.Loop() {
				decision.Parse(reply)
			}
		})
	}
}
