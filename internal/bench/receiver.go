package bench

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/spanloom/spanloom/internal/otlpwire"
	"github.com/spanloom/spanloom/pkg/events"
)

// Receiver stands for a tracing back end. It takes OTLP over gRPC, and notes which spans came.
type Receiver struct {
	Address string

	server *grpc.Server
	mu     sync.Mutex
	traces map[events.TraceID]Arrival
	latest time.Time
}

// StartReceiver listens on a free loopback port. Close it.
func StartReceiver() (*Receiver, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &Receiver{Address: l.Addr().String(), server: grpc.NewServer(grpc.MaxRecvMsgSize(256 << 20)), traces: map[events.TraceID]Arrival{}}
	export := func(_ any, _ context.Context, read func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		request := new(otlpwire.Raw)
		if err := read(request); err != nil {
			return nil, err
		}
		return new(otlpwire.Raw), r.note(otlpwire.Unwrap(request))
	}
	r.server.RegisterService(&grpc.ServiceDesc{
		ServiceName: otlpwire.GRPCService, Methods: []grpc.MethodDesc{{MethodName: otlpwire.GRPCMethod, Handler: export}},
	}, nil)
	go func() { _ = r.server.Serve(l) }() // Until Close.
	return r, nil
}

// Close stops the server.
func (r *Receiver) Close() { r.server.Stop() }

func (r *Receiver) note(request []byte) error {
	now := time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	var reader otlpwire.Reader
	each := func(message []byte, num protowire.Number, visit func([]byte)) {
		for f := reader.Fields(message); f.Next(); {
			if f.Num == num {
				visit(f.Bytes)
			}
		}
	}
	each(request, otlpwire.RequestResources, func(resource []byte) {
		each(resource, otlpwire.GroupList, func(scope []byte) {
			each(scope, otlpwire.GroupList, func(span []byte) { r.noteSpan(&reader, span, now) })
		})
	})
	return reader.Err
}

func (r *Receiver) noteSpan(reader *otlpwire.Reader, span []byte, now time.Time) {
	var (
		trace events.TraceID
		id    string
		seen  Span
	)
	for f := reader.Fields(span); f.Next(); {
		switch f.Num {
		case otlpwire.SpanTrace:
			copy(trace[:], f.Bytes)
		case otlpwire.SpanID:
			id = string(f.Bytes)
		case otlpwire.SpanAttrs:
			for attr := reader.Fields(f.Bytes); attr.Next(); {
				seen.HasArguments = seen.HasArguments || attr.Num == otlpwire.AttrKey && string(attr.Bytes) == AttrArguments
			}
		case otlpwire.SpanStatus:
			for status := reader.Fields(f.Bytes); status.Next(); {
				seen.Failed = seen.Failed || status.Num == otlpwire.StatusCode && status.Int == otlpwire.CodeError
			}
		}
	}
	got := r.traces[trace]
	got.Add(id, seen)
	got.Latest, r.latest = now, now
	r.traces[trace] = got
}

// Each calls visit with what has come of each turn so far.
func (r *Receiver) Each(truths []Truth, visit func(Truth, Arrival)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range truths {
		visit(t, r.traces[t.ID])
	}
}

// Latest returns when the last span came.
func (r *Receiver) Latest() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.latest
}

// Check fails unless every error trace has come, with the right share of the others, and all are whole.
func (r *Receiver) Check(truths []Truth, sampleRate float64) (err error) {
	kept := map[events.TraceID]bool{}
	r.Each(truths, func(t Truth, got Arrival) {
		if kept[t.ID] = len(got.Spans) > 0; (t.Failed || kept[t.ID]) && !got.Whole(t) {
			err = fmt.Errorf("trace %s (failed: %v) was exported with %v", t.ID, t.Failed, got)
		}
	})
	if err != nil {
		return err
	}
	return CheckShare(truths, sampleRate, func(id events.TraceID) bool { return kept[id] })
}
