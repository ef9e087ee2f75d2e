package otlp

import (
	"context"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/spanloom/spanloom/internal/otlpwire"
)

type grpcTransport struct {
	conn    *grpc.ClientConn
	headers metadata.MD
}

func newGRPC(s *settings) (*grpcTransport, error) {
	security := insecure.NewCredentials()
	if s.tls != nil {
		security = credentials.NewTLS(s.tls)
	}
	reconnect := backoff.DefaultConfig
	reconnect.MaxDelay = 5 * time.Second // The default would notice a recovery up to two minutes late.
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(security),
		grpc.WithUserAgent(userAgent),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: s.Timeout}),
	}
	if s.Compression == "gzip" {
		options = append(options, grpc.WithDefaultCallOptions(grpc.UseCompressor(gzip.Name)))
	}
	conn, err := grpc.NewClient("dns:///"+address(s.url), options...)
	return &grpcTransport{conn, metadata.New(s.headers)}, err
}

func (t *grpcTransport) export(ctx context.Context, request []byte) ([]byte, error) {
	var response otlpwire.Raw
	if err := t.conn.Invoke(metadata.NewOutgoingContext(ctx, t.headers), otlpwire.GRPCPath, otlpwire.Wrap(request), &response); err != nil {
		return nil, grpcRefusal(status.Convert(err))
	}
	return otlpwire.Unwrap(&response), nil
}

func grpcRefusal(s *status.Status) *refusal {
	r := &refusal{status: "gRPC " + s.Code().String(), message: s.Message()}
	for _, detail := range s.Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			r.wait = info.GetRetryDelay().AsDuration()
			return r
		}
	}
	switch s.Code() {
	case codes.InvalidArgument:
		r.cause = badData
	case codes.ResourceExhausted:
		// The code is also used for rate limits, which pass: Tempo sends them without RetryInfo.
		if text := strings.ToLower(r.message); strings.Contains(text, "large") {
			r.cause = tooLarge
		} else if !strings.Contains(text, "rate") {
			r.cause = unclear
		}
	case codes.Unknown, codes.Internal, codes.FailedPrecondition, codes.AlreadyExists:
		r.cause = unclear
	}
	return r
}

func (t *grpcTransport) close() error { return t.conn.Close() }
