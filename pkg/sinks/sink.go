// Package sinks holds the contracts of the places that results go: exporters,
// which only take them, and stores, which also answer questions.
package sinks

import (
	"context"

	"github.com/spanloom/spanloom/pkg/trace"
)

// Sink takes results.
type Sink interface {
	// Write returns nil only once every result is durable. A result may come
	// again, and after a later revision of its trace. The caller retries the
	// batch on any error but a *RejectedError. Write must not change results.
	// Calls on one Sink never overlap, but other processes may write to the same place.
	Write(ctx context.Context, results []trace.Result) error
	Close() error
}

// RejectedError says that Write is done with the batch, but that some of it can never be written.
type RejectedError struct{ Rejections []Rejection }

// Rejection is data that a sink refuses for good. It is set aside, with its reason.
type Rejection struct {
	Summary trace.Summary
	Reason  string
}

func (e *RejectedError) Error() string { return "rejected: " + e.Rejections[0].Reason }
