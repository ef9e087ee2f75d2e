package growth

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"

	"github.com/spanloom/spanloom/internal/bench"
	"github.com/spanloom/spanloom/internal/otlpwire"
	"github.com/spanloom/spanloom/internal/testkit/servers"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// sinks time frames from the log to each sink alone, and look-ups in each store.
func sinks() (list []experiment) {
	add := func(name string, inputs []input, run func(t *trial, name string)) {
		for _, in := range inputs {
			list = append(list, experiment{"out/" + name, in, func(t *trial) { run(t, name) }})
		}
	}
	add("SQLite", inputs, func(t *trial, name string) { toStore(t, name, "") })
	add("PostgreSQL", inputs, func(t *trial, name string) { toStore(t, name, t.startDatabase(servers.Postgres)) })
	add("MongoDB", inputs, func(t *trial, name string) { toStore(t, name, t.startDatabase(servers.Mongo)) })
	add("memory", inputs, func(t *trial, name string) { toStore(t, name, "memory:") })
	sessionless := []input{manySessions, wideTrace, deepTrace} // To an exporter, a session is one more attribute.
	add("JSON Lines", sessionless, toFile)
	add("OTLP over HTTP", sessionless, func(t *trial, name string) { toBackEnd(t, name, t.overHTTP) })
	add("OTLP over gRPC", sessionless, func(t *trial, name string) {
		toBackEnd(t, name, func(address string) string { return "grpc://" + address })
	})
	return list
}

func (t *trial) startDatabase(start func() (*servers.Server, error)) (url string) {
	t.database, t.err = start()
	t.leftOut = t.err != nil
	t.do(func() (err error) {
		url, err = t.database.NewDatabase(t.ctx)
		return err
	})
	return url
}

func toStore(t *trial, name, store string) {
	if !t.start(bench.Options{Store: store}) {
		return
	}
	d := t.take("Out to "+name, bench.Native, bench.Publisher(t.Bus))
	if t.expectStored(d); t.input.grows == aTrace {
		return
	}
	// So many at a time, because a database's CPU time comes in ticks.
	const requests = 100
	for _, ask := range [][2]string{
		{"by id", "/api/traces/" + d.call.Trace.String()},
		{"by span", "/api/spans/" + d.call.Span.String()},
		{"the latest", "/api/traces?limit=5"},
		{"by session", "/api/traces?limit=5&session=" + url.QueryEscape(d.call.Session)},
		{"by error and tool", "/api/traces?limit=5&status=error&tool=" + d.call.Name},
		{"by attribute", "/api/traces?limit=5&attr=region=eu-west-1"},
	} {
		t.time(Figure{Name: name + ", " + ask[0], What: fmt.Sprintf("%d look-ups in %s, the worst kind", requests, name), LookUp: true}, 1, func() (bench.Cost, error) {
			for range requests {
				if answer, err := bench.Call(t.ctx, http.MethodGet, t.URL+ask[1], "", nil); err != nil {
					return bench.Cost{}, err
				} else if !bytes.Contains(answer, []byte(`"trace_id"`)) {
					return bench.Cost{}, fmt.Errorf("nothing was found: %.300s", answer)
				}
			}
			return bench.Cost{}, nil
		})
	}
}

// export times an exporter, and checks what its far end has, which arrivals returns.
func (t *trial) export(name, settings string, arrivals func(*data) (map[events.TraceID]bench.Arrival, error)) {
	if !t.start(bench.Options{Store: "none", Config: "exporters: [{name: bench, " + settings + "}]"}) {
		return
	}
	d := t.take("Out to "+name, bench.Native, bench.Publisher(t.Bus))
	var got map[events.TraceID]bench.Arrival
	t.do(func() (err error) {
		got, err = arrivals(d)
		return err
	})
	t.expectWhole(d, func(id events.TraceID) (bench.Arrival, error) { return got[id], nil })
	t.do(func() error {
		return bench.CheckShare(d.truths, t.SampleRate, func(id events.TraceID) bool { return len(got[id].Spans) > 0 })
	})
}

func toFile(t *trial, name string) {
	var dir string
	if dir, t.err = os.MkdirTemp("", "spanloom-bench-"); t.err != nil {
		return
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "results.jsonl")
	t.export(name, fmt.Sprintf("jsonl: {path: %q, content: true}", path), func(*data) (map[events.TraceID]bench.Arrival, error) {
		got := map[events.TraceID]bench.Arrival{}
		files, _ := filepath.Glob(path + "*")
		for _, file := range files {
			lines, err := os.ReadFile(file)
			if err != nil {
				return nil, err
			}
			for line := range bytes.Lines(lines) {
				var result trace.Trace
				if err := json.Unmarshal(line, &result); err != nil {
					return nil, err
				}
				got[result.ID] = bench.ArrivalOf(&result)
			}
		}
		return got, nil
	})
}

// toBackEnd exports to the URL that leads to a receiver's address.
func toBackEnd(t *trial, name string, urlOf func(address string) string) {
	var receiver *bench.Receiver
	if receiver, t.err = bench.StartReceiver(); t.err != nil {
		return
	}
	defer receiver.Close()
	t.export(name, fmt.Sprintf("otlp: {url: %q, content: attributes}", urlOf(receiver.Address)), func(d *data) (map[events.TraceID]bench.Arrival, error) {
		got := map[events.TraceID]bench.Arrival{}
		receiver.Each(d.truths, func(truth bench.Truth, arrival bench.Arrival) { got[truth.ID] = arrival })
		return got, nil
	})
}

// overHTTP returns the URL of a relay to a receiver, which itself takes only gRPC.
func (t *trial) overHTTP(address string) string {
	var send bench.Sender
	send, t.err = bench.GRPC(t.ctx, address)
	relay := func(r *http.Request) (err error) {
		body := r.Body
		if r.Header.Get("Content-Encoding") == "gzip" {
			if body, err = gzip.NewReader(body); err != nil {
				return err
			}
		}
		request, err := io.ReadAll(body)
		if err != nil {
			return err
		}
		return send(r.Context(), &bench.Batch{Request: request})
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", otlpwire.ContentType)
		if err := relay(r); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	}))
	context.AfterFunc(t.ctx, server.Close)
	return server.URL
}
