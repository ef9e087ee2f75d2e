// Command billing adds up each user's tokens from the feed of results, without
// touching any agent. Its totals are exact at any sample rate, after late
// events, and after kill -9.
//
//	go run ./examples/billing           # follow the pipeline into ledger.db
//	go run ./examples/billing -report   # print the totals
package main

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	_ "modernc.org/sqlite"

	"github.com/spanloom/spanloom/pkg/bus"
	"github.com/spanloom/spanloom/pkg/consumer"
	"github.com/spanloom/spanloom/pkg/trace"
)

const schema = `CREATE TABLE IF NOT EXISTS turns (
	trace_id TEXT PRIMARY KEY, user TEXT NOT NULL, events INTEGER NOT NULL, input INTEGER NOT NULL, output INTEGER NOT NULL
)`

// A result may come twice, or after a later revision of its turn. Keeping one
// row a turn, from the result that saw the most events, makes both harmless.
const upsert = `INSERT INTO turns VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
	SET user = excluded.user, events = excluded.events, input = excluded.input, output = excluded.output
	WHERE excluded.events > turns.events`

func main() {
	url := flag.String("nats", bus.DefaultURL, "the pipeline's NATS server")
	path := flag.String("ledger", "ledger.db", "the SQLite file of the totals")
	reporting := flag.Bool("report", false, "print the totals and exit")
	flag.Parse()
	if err := run(*url, *path, *reporting); err != nil {
		log.Fatal(err)
	}
}

func run(url, path string, reporting bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(5000)")
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return err
	}
	if reporting {
		return report(ctx, db)
	}
	b, err := bus.Connect(bus.Config{URL: url})
	if err != nil {
		return err
	}
	defer b.Close()
	feed, err := consumer.Results(ctx, b, consumer.Config{Name: "billing", From: consumer.Beginning})
	if err != nil {
		return err
	}
	return feed.Run(ctx, func(ctx context.Context, results []trace.Result) error { return record(ctx, db, results) })
}

// record returns nil only once the batch is committed, since that acknowledges it.
func record(ctx context.Context, db *sql.DB, results []trace.Result) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // Does nothing after a commit.
	for _, r := range results {
		if _, err := tx.ExecContext(ctx, upsert, r.ID.String(), r.User, r.Events, r.Usage.Input.N(), r.Usage.Output.N()); err != nil {
			return err
		}
	}
	return tx.Commit()
}

func report(ctx context.Context, db *sql.DB) error {
	rows, err := db.QueryContext(ctx, `SELECT user, count(*), sum(input), sum(output) FROM turns GROUP BY user ORDER BY user`)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var user string
		var turns, input, output int64
		if err := rows.Scan(&user, &turns, &input, &output); err != nil {
			return err
		}
		fmt.Printf("%q: turns %d, input tokens %d, output tokens %d\n", user, turns, input, output)
	}
	return rows.Err()
}
