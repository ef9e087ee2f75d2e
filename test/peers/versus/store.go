package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/spanloom/spanloom/internal/bench"
	"github.com/spanloom/spanloom/pkg/trace"
)

const (
	searches    = 15
	searchLimit = 20
)

// stored is what it took to store every turn of a load, and to search them.
type stored struct {
	bench.Cost
	disk, allDisk float64 // Bytes a span, after a clean stop.
	search, fetch float64 // Milliseconds: until the list, and until its traces too.
}

// timeSearch returns the median time of a search, in milliseconds.
func timeSearch(search func() error) (float64, error) {
	var times []float64
	for range searches {
		start := time.Now()
		if err := search(); err != nil {
			return 0, err
		}
		times = append(times, 1000*time.Since(start).Seconds())
	}
	return bench.Median(times, func(t float64) float64 { return t }), nil
}

var errNothingFound = errors.New("the search found nothing: there are too few turns")

// storeOurs charges the store with all that the service uses beyond what it does without one.
func (l *lab) storeOurs(ctx context.Context, load *bench.Load) (r stored, err error) {
	bare, err := bench.StartService(ctx, bench.Options{Bin: l.bin, SampleRate: 1, Store: "none"})
	if err != nil {
		return r, err
	}
	without, err := bare.Take(ctx, load, bench.Publisher(bare.Bus), 0)
	if bare.Close(); err != nil {
		return r, err
	}
	s, err := bench.StartService(ctx, bench.Options{Bin: l.bin, SampleRate: 1})
	if err != nil {
		return r, err
	}
	defer s.Close()
	if r.Cost, err = s.Take(ctx, load, bench.Publisher(s.Bus), 0); err != nil {
		return r, err
	}
	r.CPU -= without.CPU
	var found struct{ Traces []trace.Summary }
	search := func() error {
		err := bench.Get(ctx, fmt.Sprint(s.URL, "/api/traces?status=error&tool=search&limit=", searchLimit), &found)
		if err == nil && len(found.Traces) == 0 {
			err = errNothingFound
		}
		return err
	}
	if r.search, err = timeSearch(search); err != nil {
		return r, err
	}
	r.fetch, err = timeSearch(func() error {
		err := search()
		for _, t := range found.Traces {
			err = errors.Join(err, bench.Get(ctx, s.URL+"/api/traces/"+t.ID.String(), nil))
		}
		return err
	})
	s.Stop()
	r.disk, r.allDisk = bench.DiskUse(filepath.Join(s.Dir, "store"))/float64(r.Spans), bench.DiskUse(s.Dir)/float64(r.Spans)
	return r, err
}

func (l *lab) storeTheirs(ctx context.Context, load *bench.Load) (r stored, err error) {
	jaeger, err := l.startJaeger(ctx)
	if err != nil {
		return r, err
	}
	defer jaeger.Close()
	send, err := bench.GRPC(ctx, jaeger.In)
	if err != nil {
		return r, err
	}
	// Jaeger answers once it has written, so nothing need be waited for.
	if r.Cost, err = bench.Measure(load.Spans(), func() error { return send.All(ctx, load.Batches, 0) }, jaeger.Process); err != nil {
		return r, err
	}
	if err := jaeger.checkStored(ctx, load.Truths, 1); err != nil {
		return r, err
	}
	url := fmt.Sprint("http://", jaeger.Query, "/api/traces?service=agents&operation=execute_tool+search&tag=error:true&limit=", searchLimit)
	var found jaegerTraces
	if err := bench.Get(ctx, url, &found); err != nil || len(found.Data) == 0 {
		return r, errors.Join(errNothingFound, err)
	}
	r.search, err = timeSearch(func() error { return bench.Get(ctx, url, nil) })
	jaeger.Stop() // Badger trims its files.
	r.disk = bench.DiskUse(filepath.Join(jaeger.Dir, "store")) / float64(r.Spans)
	r.fetch, r.allDisk = r.search, r.disk
	return r, err
}

// store is row 9.
func (l *lab) store(ctx context.Context) error {
	shape := bench.Burst(l.seed, l.turns/2)
	shape.SampleRate = 1
	native, otlp := shape.Prepare(bench.Native), shape.Prepare(bench.OTLP)
	got, err := alternate(ctx, l.runs,
		func(ctx context.Context) (stored, error) { return l.storeOurs(ctx, native) },
		func(ctx context.Context) (stored, error) { return l.storeTheirs(ctx, otlp) })
	if err != nil {
		return err
	}
	l.add(line{row: 9, measure: "Store, write", unit: cpuUnit, pair: got.median(stored.Micros), times: 6})
	l.add(line{row: 9, measure: "Store, disk", unit: "B a span", pair: got.median(func(s stored) float64 { return s.disk }), times: 3})
	l.add(line{row: 9, measure: "Store, disk, with the log and results too", unit: "B a span", pair: got.median(func(s stored) float64 { return s.allDisk })})
	l.add(line{row: 9, measure: "Store, search by error and tool", unit: "ms", pair: got.median(func(s stored) float64 { return s.search }), times: 10})
	l.add(line{row: 9, measure: "Store, search and fetch each trace found", unit: "ms", pair: got.median(func(s stored) float64 { return s.fetch })})
	return nil
}
