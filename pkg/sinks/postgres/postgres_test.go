//go:build services

package postgres_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/servers"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/postgres"
	"github.com/spanloom/spanloom/pkg/sinks/sinktest"
)

func TestServicesPostgres(t *testing.T) {
	server := servers.Start(t, servers.Postgres)
	create := func(t *testing.T) sinktest.Opener {
		url := server.Database(t)
		return func() (sinks.Store, error) { return postgres.Open(t.Context(), url) }
	}
	t.Run("Contract", func(t *testing.T) { sinktest.Run(t, create) })
	for name, test := range map[string]func(*database){
		"ViewsShowTurnsAndSpans":            viewsShowTurnsAndSpans,
		"ViewsShowAwkwardText":              viewsShowAwkwardText,
		"DocumentedQueriesHaveAnswers":      documentedQueriesHaveAnswers,
		"RetentionDropsWholeDays":           retentionDropsWholeDays,
		"RetentionDoesNotWaitForALongQuery": retentionDoesNotWaitForALongQuery,
		"NewerSchemaIsRefused":              newerSchemaIsRefused,
	} {
		t.Run(name, func(t *testing.T) { test(open(t, server.Database(t))) })
	}
	t.Run("DumpRestoresWhole", func(t *testing.T) { dumpRestoresWhole(t, server) })
	t.Run("Outage", func(t *testing.T) { sinktest.RunOutage(t, create(t), server.Stop, server.Resume) })
}

// database is a store, and a connection such as psql would have.
type database struct {
	*testing.T
	url   string
	store *postgres.Store
	conn  *pgx.Conn
}

func open(t *testing.T, url string) *database {
	store, err := postgres.Open(t.Context(), url)
	testkit.Must(t, err)
	t.Cleanup(func() { store.Close() })
	conn, err := pgx.Connect(t.Context(), url)
	testkit.Must(t, err)
	t.Cleanup(func() { conn.Close(t.Context()) })
	return &database{t, url, store, conn}
}

// expect compares the first row of an answer, as text.
func (d *database) expect(query string, want ...any) {
	d.Helper()
	var got string
	testkit.Must(d, d.conn.QueryRow(d.Context(), "SELECT answer::text FROM ("+query+") answer").Scan(&got))
	if want := "(" + strings.ReplaceAll(strings.TrimSpace(fmt.Sprintln(want...)), " ", ",") + ")"; got != want {
		d.Errorf("%s\ngot  %s\nwant %s", query, got, want)
	}
}

func (d *database) exec(query string) {
	d.Helper()
	_, err := d.conn.Exec(d.Context(), query)
	testkit.Must(d, err)
}

func viewsShowTurnsAndSpans(d *database) {
	results := (&sinktest.Generator{Rate: 1}).Batch(10)
	r := results[0]
	testkit.Must(d, d.store.Write(d.Context(), results))
	r.Log.Last++
	r.Held = true
	testkit.Must(d, d.store.Write(d.Context(), append(results, r)))

	where := fmt.Sprintf(" WHERE trace_id = '%s'", r.ID)
	d.expect("SELECT count(*), sum(span_count) FROM turns", 10, 170)
	d.expect("SELECT count(*), count(parent_span_id) FROM spans", 170, 160)
	d.expect("SELECT session, agent, user_id, status, kept, held, revision, input_tokens, reasoning_tokens IS NULL, models->0->>'model', "+
		"round(duration_ms / 1000) FROM turns"+where,
		r.Session, r.Agent, r.User, "ok", "t", "t", 2, r.Usage.Input.N(), "t", r.Models[0].Model, r.Duration().Round(time.Second).Seconds())
	d.expect("SELECT sum(output_tokens) FROM spans"+where+" AND counted", r.Usage.Output.N())
	tool := r.Spans[3]
	d.expect("SELECT parent_span_id, type, name, iteration, risk, attributes->>'app.region', inputs ? 'path' FROM spans"+where+
		fmt.Sprintf(" AND span_id = '%s'", tool.ID), tool.Parent, "tool", tool.Name, 1, "read", "eu-west-1", "t")
}

func viewsShowAwkwardText(d *database) {
	testkit.Must(d, d.store.Write(d.Context(), sinktest.AwkwardTurns()))
	d.expect("SELECT count(to_json(turns)) FROM turns", len(sinktest.Awkward))
	d.expect("SELECT count(to_json(spans)) FROM spans", len(sinktest.Awkward)*sinktest.SpansPerTurn)
	d.expect(`SELECT count(*) FROM turns WHERE session IN ('nul␀inside', 'literal \u0000', 'raw �')`, 3)
	d.expect("SELECT attributes->'big', outputs FROM spans WHERE name = '9007199254740993'", "18446744073709551617", "9007199254740993")
	// One NUL must not cost a span its other attributes, or a turn its breakdown.
	d.expect("SELECT attributes->'big' FROM spans WHERE name = 'nul␀inside'", "18446744073709551617")
	d.expect(`SELECT count(*) FROM spans WHERE name IN ('nul␀inside', 'literal \u0000') AND attributes->>name = name`, 2)
	d.expect("SELECT jsonb_typeof(tools) FROM turns WHERE session = 'nul␀inside'", "array")
}

func documentedQueriesHaveAnswers(d *database) {
	results := (&sinktest.Generator{Rate: 1}).Batch(200)
	testkit.Must(d, d.store.Write(d.Context(), results))
	page, err := os.ReadFile("../../../docs/stores.md")
	testkit.Must(d, err)
	queries := regexp.MustCompile("(?s)```sql\n(.*?);\n```").FindAllStringSubmatch(string(page), -1)
	if len(queries) == 0 {
		d.Fatal("the page has no SQL")
	}
	for _, query := range queries {
		atEpoch := strings.ReplaceAll(query[1], "now()", fmt.Sprintf("to_timestamp(%d)", sinktest.Epoch.Time().Unix()))
		d.expect("SELECT count(*) > 0 FROM ("+atEpoch+") q", "t")
	}
}

const days = "SELECT count(*) FROM pg_tables WHERE tablename LIKE 'spanloom\\_%\\_ordinary\\_%'"

// expireTwoOfThreeDays checks that their turns go, and returns with one day's turns left.
func (d *database) expireTwoOfThreeDays(meanwhile func()) {
	results := (&sinktest.Generator{Rate: 1, Gap: 12 * time.Hour}).Batch(6)
	for i := range results {
		results[i].ErrorCount = 0
	}
	testkit.Must(d, d.store.Write(d.Context(), results))
	d.expect(days, 6)
	meanwhile()
	n, err := d.store.Expire(d.Context(), sinks.Cutoffs{Ordinary: results[5].Logged})
	if err != nil || n != 5 {
		d.Fatalf("expired %d turns, with error %v", n, err)
	}
	d.expect("SELECT (SELECT count(*) FROM turns), (SELECT count(*) FROM spans), count(*) FROM spanloom_ids", 1, sinktest.SpansPerTurn, 1)
}

func retentionDropsWholeDays(d *database) {
	d.expireTwoOfThreeDays(func() {})
	d.expect(days, 2)
}

func retentionDoesNotWaitForALongQuery(d *database) {
	d.expireTwoOfThreeDays(func() { d.exec("BEGIN; SELECT count(*) FROM turns") })
	d.expect(days, 6)
}

func newerSchemaIsRefused(d *database) {
	d.exec("UPDATE spanloom_store SET version = 999")
	if _, err := postgres.Open(d.Context(), d.url); err == nil || !strings.Contains(err.Error(), "version 999") {
		d.Errorf("got error %v", err)
	}
}

func dumpRestoresWhole(t *testing.T, server *servers.Server) {
	d, url, dump := open(t, server.Database(t)), server.Database(t), filepath.Join(t.TempDir(), "backup.dump")
	results := (&sinktest.Generator{Rate: 1, Gap: 6 * time.Hour}).Batch(10)
	testkit.Must(t, d.store.Write(t.Context(), results[:9]))
	for _, args := range [][]string{{"pg_dump", "--format=custom", "--file=" + dump, d.url}, {"pg_restore", "--dbname=" + url, dump}} {
		if output, err := exec.Command(filepath.Join(server.Bin, args[0]), args[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", args[0], err, output)
		}
	}
	restored := open(t, url)
	restored.expect("SELECT count(*) FROM spans", 9*sinktest.SpansPerTurn)
	testkit.Must(t, restored.store.Write(t.Context(), results))
	restored.expect("SELECT count(*), max(revision) FROM turns", 10, 1)
}
