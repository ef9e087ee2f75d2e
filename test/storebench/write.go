//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"

	"github.com/spanloom/spanloom/internal/stores"
	"github.com/spanloom/spanloom/pkg/sinks/sinktest"
)

// cpu returns the processor time that this process has used.
func cpu() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for another first argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// measure returns the time and this process's CPU that work takes.
func measure(ctx context.Context, step string, work func() error) (wall, used time.Duration, err error) {
	start, before := time.Now(), cpu()
	pprof.Do(ctx, pprof.Labels("step", step), func(context.Context) { err = work() })
	return time.Since(start), cpu() - before, err
}

func (b *bench) serverCPU() (time.Duration, error) {
	if b.server == nil {
		return 0, nil
	}
	return b.server.CPU()
}

// write fills the store. Making turns, and collecting the garbage of that, is left out of the figures.
func (b *bench) write(ctx context.Context) ([]cell, error) {
	var wall, used time.Duration
	before, err := b.serverCPU()
	if err != nil {
		return nil, err
	}
	kept := 0
	for left := b.turns; left > 0; {
		results := b.generator.Batch(min(left, max(*batch, 5000 / *batch * *batch)))
		for i := range results {
			kept += len(results[i].Spans)
		}
		runtime.GC()
		w, u, err := measure(ctx, "write", func() error {
			for some := range slices.Chunk(results, *batch) {
				if err := b.store.Write(ctx, some); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		wall, used, left = wall+w, used+u, left-len(results)
	}
	after, err := b.serverCPU()
	if err != nil {
		return nil, err
	}
	size, err := b.size(ctx)
	spans := float64(b.turns * sinktest.SpansPerTurn)
	return []cell{
		{"Kept", fmt.Sprintf("%.0f%%", 100*float64(kept)/spans)},
		{"Spans/s", fmt.Sprintf("%.0f", spans/wall.Seconds())},
		{"CPU-µs a span", fmt.Sprintf("%.2f", (used+after-before).Seconds()*1e6/spans)},
		{"Bytes a span", fmt.Sprintf("%.0f", float64(size)/spans)},
	}, err
}

// size returns the bytes that data and indexes take, without any write-ahead log.
func (b *bench) size(ctx context.Context) (size int64, err error) {
	switch {
	case strings.HasPrefix(b.url, "sqlite:"):
		if err := b.store.Close(); err != nil { // Empties the log into the file.
			return 0, err
		}
		if b.store, err = stores.Open(ctx, b.url); err != nil {
			return 0, err
		}
		info, err := os.Stat(strings.TrimPrefix(b.url, "sqlite:"))
		if err != nil {
			return 0, err
		}
		return info.Size(), nil
	case strings.HasPrefix(b.url, "postgres"):
		conn, err := pgx.Connect(ctx, b.url)
		if err != nil {
			return 0, err
		}
		err = conn.QueryRow(ctx, "SELECT pg_database_size(current_database())").Scan(&size)
		return size, errors.Join(err, conn.Close(ctx))
	case strings.HasPrefix(b.url, "mongodb"):
		return mongoSize(ctx, b.url)
	}
	var heap runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&heap)
	return int64(heap.HeapAlloc), nil
}

func mongoSize(ctx context.Context, url string) (int64, error) {
	parsed, err := connstring.Parse(url)
	if err != nil {
		return 0, err
	}
	client, err := mongo.Connect(options.Client().ApplyURI(url))
	if err != nil {
		return 0, err
	}
	var stats struct {
		TotalSize float64 `bson:"totalSize"`
	}
	err = errors.Join(
		client.Database("admin").RunCommand(ctx, bson.M{"fsync": 1}).Err(),
		client.Database(parsed.Database).RunCommand(ctx, bson.M{"dbStats": 1}).Decode(&stats),
		client.Disconnect(ctx))
	return int64(stats.TotalSize), err
}
