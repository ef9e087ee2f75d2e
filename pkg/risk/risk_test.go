package risk_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/risk"
)

func rate(table *risk.Table, tool string, args events.JSON) string {
	r, target := table.Derive(tool, args)
	return strings.TrimSpace(r.String() + " " + target)
}

var scripts = map[string]string{
	`rm -- NOTE.txt && test ! -e NOTE.txt`:                          "destructive NOTE.txt",
	`cd /x; sudo -u app FOO=1 /bin/rm -rf "a b" c\ d 2>/dev/null`:   "destructive a b c d",
	`bash -lc 'ls | xargs -n 1 rm'`:                                 "destructive",
	`ssh prod "rm /var/x"`:                                          "destructive /var/x",
	`echo "$(rm a)"`:                                                "destructive a",
	`for f in *.log; do rm $f; done`:                                "destructive $f",
	`find /tmp/x -name '*.o' -delete`:                               "destructive /tmp/x",
	`git -C repo reset --hard HEAD~1`:                               "destructive HEAD~1",
	`git push --force-with-lease origin main`:                       "destructive origin main",
	`kubectl -n prod delete pod web-1`:                              "destructive pod web-1",
	`aws s3 rm s3://b/k --recursive`:                                "destructive s3://b/k",
	`psql -d app -c "DELETE FROM orders WHERE 1=1"`:                 "destructive orders",
	"psql app <<'SQL'\ndrop table t;\nSQL\nls":                      "destructive t",
	`echo 'truncate logs' | mysql`:                                  "destructive logs",
	`curl -X DELETE https://api/x/1`:                                "destructive https://api/x/1",
	"cat > clean.sh <<EOF\nrm -rf /\nEOF":                           "write clean.sh",
	`make 2>&1 >>build.log; sed -i s/a/b/ f; cp a b`:                "write build.log f b",
	`git commit -m "rm the old; drop table"`:                        "write",
	`ls -la | grep rm # rm x`:                                       "read",
	`echo "rm -rf /"; git status; kubectl get pods >/dev/null 2>&1`: "read pods",
	`ls && python cleanup.py`:                                       "",
	`docker run --rm alpine true`:                                   "",
}

func TestShellCommandsAreRated(t *testing.T) {
	for script, want := range scripts {
		if got := rate(risk.Default(), "Bash", `{"command":`+events.Quote(script)+`}`); got != want {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}
}

func TestToolsAreRated(t *testing.T) {
	for _, c := range [][3]string{
		{"Write", `{"content":"rm -rf /","file_path":"/a"}`, "write /a"},
		{"NotebookEdit", `{"notebook_path":"/n"}`, "write /n"},
		{"Read", `"{\"file_path\":\"/a\"}"`, "read /a"},
		{"mcp__search__deleteFiles", `{"paths":["a","b"]}`, "destructive a b"},
		{"find_and_delete", `{"user_id":7}`, "destructive 7"},
		{"get_delete_marker", ``, "read"},
		{"delete_plan", `{"id":"p"}`, "destructive p"},
		{"str_replace_editor", `{"command":"view","path":"/a"}`, "read /a"},
		{"http_request", `{"method":"DELETE","url":"http://h/x"}`, "destructive http://h/x"},
		{"shell", `{"command":["bash","-lc","rm a"]}`, "destructive a"},
		{"apply_patch", `{"command":"*** Begin Patch\n*** Update File: a\n*** Delete File: b\n"}`, "destructive b"},
		{"apply_patch", `"*** Begin Patch\n*** Add File: a\n+x"`, "write a"},
		{"run_sql", `{"query":"-- x\nWITH old AS (SELECT 1) DELETE FROM \"public\".\"orders\""}`, "destructive public.orders"},
		{"db", `{"sql":"select 1; DROP TABLE IF EXISTS t"}`, "destructive t"},
		{"db", `{"sql":"alter table t drop column c"}`, "destructive t"},
		{"db", `{"sql":"UPDATE t SET note='; drop table x'"}`, "write t"},
		{"db", `{"sql":"select (truncate(1.5,0)), deleted from t"}`, "read t"},
		{"web_search", `{"query":"delete from a list"}`, "read"},
		{"TodoWrite", `{}`, ""},
		{"calculator", `{"name":"x"}`, ""},
	} {
		if got := rate(risk.Default(), c[0], events.JSON(c[1])); got != c[2] {
			t.Errorf("%s %s: got %q, want %q", c[0], c[1], got, c[2])
		}
	}
}

func TestRulesComeBeforeTheBuiltInTable(t *testing.T) {
	table, err := risk.New(risk.Config{Rules: []risk.Rule{
		{Tool: "Billing*", Argument: "mode", Matches: "^refund$", Risk: events.Destructive, Target: "invoice"},
		{Tool: "drop_pin", Risk: events.Write},
	}})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range [][3]string{
		{"billing/run", `{"mode":"refund","invoice":12}`, "destructive 12"},
		{"billing/run", `{"mode":"quote"}`, ""},
		{"drop_pin", `{"id":"p"}`, "write p"},
		{"drop_table", `{"table":"t"}`, "destructive t"},
	} {
		if got := rate(table, c[0], events.JSON(c[1])); got != c[2] {
			t.Errorf("%s %s: got %q, want %q", c[0], c[1], got, c[2])
		}
	}
	for _, bad := range []risk.Rule{{Tool: "a"}, {Tool: "[", Risk: events.Read}, {Matches: "(", Risk: events.Read}} {
		if _, err := risk.New(risk.Config{Rules: []risk.Rule{bad}}); err == nil {
			t.Errorf("%+v was accepted", bad)
		}
	}
}

func TestTheHigherRiskWinsAndSaysWhichItWas(t *testing.T) {
	for declared, want := range map[events.Risk]string{
		events.Read:        `write {"declared_risk":"read","risk_source":"derived","target":"/real"}`,
		events.Write:       `write {"target":"/claimed","risk_source":"declared"}`,
		events.Destructive: `destructive {"target":"/claimed","risk_source":"declared"}`,
	} {
		e := events.Event{
			Head: events.Head{Kind: events.PreTool, Name: "Write", Risk: declared},
			Body: events.Body{Inputs: `{"path":"/real"}`, Attrs: events.Attrs{events.String(events.AttrTarget, "/claimed")}},
		}
		risk.Default().Apply(&e)
		risk.Default().Apply(&e)
		attrs, _ := e.Attrs.MarshalJSON()
		if got := e.Risk.String() + " " + strings.ReplaceAll(string(attrs), "agent.decision.", ""); got != want {
			t.Errorf("declared %v: got %s", declared, got)
		}
	}
}

func TestLongScriptsTakeLinearTime(t *testing.T) {
	for _, unit := range []string{`"$(`, "sh ", "a|", "(select ", "<<a ", "<<a\n", "sudo ", `\`, "#", "'"} {
		text := events.Quote("rm a;drop table a;" + strings.Repeat(unit, 200_000/len(unit)))
		for _, args := range []events.JSON{`{"command":` + text + `}`, `{"sql":` + text + `}`} {
			if r, _ := risk.Default().Derive("run", args); r != events.Destructive {
				t.Errorf("%q: got %v", unit, r)
			}
		}
	}
}

func TestAStatementIsFoundAnywhereInALongScript(t *testing.T) {
	for n := 4000; n < 4200; n++ {
		sql := events.Quote(strings.Repeat(";", n) + "drop table orders" + strings.Repeat(" x", 200))
		if r, target := risk.Default().Derive("run", `{"sql":`+sql+`}`); r != events.Destructive || target != "orders" {
			t.Fatalf("after %d words: %v of %q", n, r, target)
		}
	}
}

func FuzzDerive(f *testing.F) {
	for script := range scripts {
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, s string) {
		risk.Default().Derive(s, events.JSON(s))
		for key, prefix := range map[events.JSON]string{"command": "rm a\n", "sql": "drop table a;"} {
			if r, _ := risk.Default().Derive("run", `{"`+key+`":`+events.Quote(prefix+s)+`}`); r != events.Destructive {
				t.Errorf("%q hides what comes before it", s)
			}
		}
	})
}

func BenchmarkDerive(b *testing.B) {
	for tool, args := range map[string]events.JSON{
		"read_file": `{"file_path":"/srv/app/orders/handler.go","offset":120,"limit":40,"reason":"see what changed"}`,
		"Bash":      `{"command":"cd /srv/app && go test ./... 2>&1 | tail -n 20","description":"Run the tests"}`,
	} {
		b.Run(tool, func(b *testing.B) {
			for table := risk.Default(); b.Loop(); {
				table.Derive(tool, args)
			}
		})
	}
}

func Example() {
	fmt.Println(risk.Default().Derive("Bash", `{"command":"cd /srv && rm -rf cache"}`))
	// Output: destructive cache
}
