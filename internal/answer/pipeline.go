package answer

import (
	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/pkg/consumer"
)

// Aside is a page of what the assembler and the sinks passed over, newest first.
type Aside struct {
	Notes []bus.AsideNote `json:"notes"`
	Total int             `json:"total"` // On all pages.
	Listing
}

// Consumers lists the readers that keep a place in the pipeline's streams.
type Consumers struct {
	Consumers []consumer.Info `json:"consumers"`
}
