package retention

import (
	"fmt"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/pkg/events"
)

// LogBytesFor returns the default cap of a log that is made in dir. Nothing can be trimmed on a
// full disk, so the log takes a quarter of what is free, and leaves the rest to results and the store.
func LogBytesFor(dir string) (int64, error) {
	free, err := freeBytes(dir)
	if err != nil {
		return 0, fmt.Errorf("find the room in %s: %w", dir, err)
	}
	return int64(min(max(free/4, 2*events.MaxFrameBytes), bus.DefaultLogBytes)), nil
}
