//go:build unix

// Storebench fills a store with generated turns, and prints as a Markdown row
// what writing cost and how long queries take.
//
//	go run ./test/storebench -store sqlite -spans 1000000
//	go run ./test/storebench -turns 1000000 -rate 0.1 -keep /tmp/million.db
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/pprof"
	"strings"
	"time"

	"github.com/spanloom/spanloom/internal/program"
	"github.com/spanloom/spanloom/internal/stores"
	"github.com/spanloom/spanloom/internal/testkit/servers"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/memory"
	"github.com/spanloom/spanloom/pkg/sinks/sinktest"
)

var (
	storeFlag = flag.String("store", "sqlite", "sqlite, postgres, mongo or memory, which it sets up itself, or the `URL` of an empty store")
	spans     = flag.Int("spans", 1_000_000, "how many spans the turns have in all, kept or not")
	turns     = flag.Int("turns", 0, "how many turns, in place of -spans")
	rate      = flag.Float64("rate", 1, "the share of healthy turns that are kept; 2% of turns fail, and are always kept")
	batch     = flag.Int("batch", 1000, "turns in each write")
	seed      = flag.Uint64("seed", 1, "of the turns")
	keep      = flag.String("keep", "", "write a SQLite store to this new `file` and leave it; its turns are of the last 20 hours")
	header    = flag.Bool("header", true, "print the table's header")
	byCPU     = flag.Bool("cpu", false, "time queries by this process's CPU, for a busy machine")
	profile   = flag.String("profile", "", "write a CPU profile to this `file`, with each step as the label step")
)

func main() {
	flag.Parse()
	program.Main("storebench", run)
}

// bench is a store under test.
type bench struct {
	url       string
	store     sinks.Store
	server    *servers.Server // Nil unless it was started here.
	generator sinktest.Generator
	turns     int
}

func run(ctx context.Context, _ []string, streams program.Streams) error {
	b := bench{turns: *turns}
	if b.turns == 0 {
		b.turns = *spans / sinktest.SpansPerTurn
	}
	if b.turns < 100 || *batch < 1 || *rate < 0 || *rate > 1 {
		return errors.New("want 100 turns or more, a batch of 1 or more, and a rate from 0 to 1")
	}
	const period = 20 * time.Hour
	b.generator = sinktest.Generator{Seed: *seed, Rate: *rate, Gap: period / time.Duration(b.turns), From: events.At(time.Now().Add(-period))}
	dir, err := os.MkdirTemp("", "storebench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	defer b.close()
	if err := b.open(ctx, dir); err != nil {
		return err
	}
	if *profile != "" {
		f, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer f.Close()
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	kind, _, _ := strings.Cut(*storeFlag, ":")
	row := row{{"Store", kind}, {"Turns", fmt.Sprint(b.turns)}}
	for _, step := range []func(context.Context) ([]cell, error){b.write, b.query} {
		cells, err := step(ctx)
		if err != nil {
			return err
		}
		row = append(row, cells...)
	}
	_, err = fmt.Fprint(streams.Stdout, row.markdown(*header))
	return err
}

func (b *bench) open(ctx context.Context, dir string) (err error) {
	start := map[string]func() (*servers.Server, error){"postgres": servers.Postgres, "mongo": servers.Mongo}[*storeFlag]
	switch b.url = *storeFlag; {
	case *keep != "":
		if _, err := os.Stat(*keep); b.url != "sqlite" || !errors.Is(err, fs.ErrNotExist) {
			return errors.New("-keep needs -store sqlite, and a file that does not exist yet")
		}
		b.url = "sqlite:" + *keep
	case b.url == "sqlite":
		b.url = "sqlite:" + filepath.Join(dir, "traces.db")
	case b.url == "memory":
		b.store = memory.New(memory.Config{MaxTraces: b.turns, MaxBytes: 1 << 40})
		return nil
	case start != nil:
		if b.server, err = start(); err != nil {
			return err
		}
		if b.url, err = b.server.NewDatabase(ctx); err != nil {
			return err
		}
	}
	if b.store, err = stores.Open(ctx, b.url); err != nil {
		return err
	}
	page, err := b.store.Find(ctx, sinks.Query{Limit: 1})
	if len(page.Summaries) > 0 {
		return errors.New("the store is not empty, and generated turns would mix with its own")
	}
	return err
}

func (b *bench) close() {
	if b.store != nil {
		_ = b.store.Close()
	}
	if b.server != nil {
		_ = b.server.Close()
	}
}

type (
	cell struct{ title, value string }
	row  []cell
)

func (r row) markdown(header bool) string {
	titles, rules, values := "|", "|", "|"
	for _, c := range r {
		titles, rules, values = titles+" "+c.title+" |", rules+"---|", values+" "+c.value+" |"
	}
	if header {
		return titles + "\n" + rules + "\n" + values + "\n"
	}
	return values + "\n"
}
