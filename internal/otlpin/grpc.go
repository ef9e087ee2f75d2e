package otlpin

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	_ "google.golang.org/grpc/encoding/gzip" // Lets the server read compressed requests.
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"

	"github.com/spanloom/spanloom/internal/httpio"
	"github.com/spanloom/spanloom/internal/otlpwire"
	"github.com/spanloom/spanloom/pkg/events"
)

// GRPCServer returns a server that has the trace service, and can have no other.
func (r *Receiver) GRPCServer(options ...grpc.ServerOption) *grpc.Server {
	server := grpc.NewServer(append(options,
		grpc.MaxRecvMsgSize(int(r.Budget.MaxBody())), grpc.ForceServerCodecV2(rawCodec{}),
		// A usual batch then arrives without waiting for leave to go on, and in few reads.
		grpc.StaticStreamWindowSize(1<<20), grpc.StaticConnWindowSize(16<<20), grpc.ReadBufferSize(256<<10),
	)...)
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: otlpwire.GRPCService,
		// On the wire this is the same as a unary method, but its handler chooses when to read.
		Streams: []grpc.StreamDesc{{StreamName: otlpwire.GRPCMethod, Handler: r.handleGRPC}},
	}, nil)
	return server
}

// rawCodec sends a []byte as it is, and hands over the buffers of a request, which the handler must free.
type rawCodec struct{}

func (rawCodec) Name() string { return "proto" }

func (rawCodec) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(v.([]byte))}, nil
}

func (rawCodec) Unmarshal(data mem.BufferSlice, v any) error {
	data.Ref()
	*v.(*mem.BufferSlice) = data
	return nil
}

func (r *Receiver) handleGRPC(_ any, stream grpc.ServerStream) error {
	ctx := stream.Context()
	if metadata.ValueFromIncomingContext(ctx, otlpwire.ExporterHeader) != nil {
		return loop.status().Err()
	}
	request, err := r.receive(stream)
	if err != nil {
		return err
	}
	work := takeWorkspace(r.Budget)
	defer work.release()
	list, err := decodeBuffers(request, work)
	partial, failed := r.export(ctx, list, err)
	if failed != nil {
		return failed.status().Err()
	}
	return stream.SendMsg(response(partial))
}

func decodeBuffers(request mem.BufferSlice, w *workspace) ([]events.Event, error) {
	size := request.Len()
	err := w.share.Grow(size)
	if err == nil {
		w.body = slices.Grow(w.body[:0], size)[:size]
		request.CopyTo(w.body)
	}
	if request.Free(); err != nil {
		return nil, err
	}
	return decode(w.body, w)
}

// receive waits for its turn to read a request.
func (r *Receiver) receive(stream grpc.ServerStream) (mem.BufferSlice, error) {
	ctx, cancel := context.WithTimeout(stream.Context(), httpio.SendTime)
	defer cancel()
	request, read := new(mem.BufferSlice), make(chan error, 1)
	select {
	case r.reading <- struct{}{}:
		defer func() { <-r.reading }()
		go func() { read <- stream.RecvMsg(request) }() // It ends with the handler, at the latest.
	case <-ctx.Done():
	}
	select {
	case err := <-read:
		return *request, err
	case <-ctx.Done():
		return nil, unavailable(ctx.Err()).status().Err()
	}
}
