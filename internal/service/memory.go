package service

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/spanloom/spanloom/internal/config"
)

// Shares of the memory budget, beside config.OpenTraceShare. The rest is for the embedded server, the store, and garbage.
const (
	requestShare = 0.2
	inboxShare   = 0.03
	// Garbage gathers up to this between collections.
	garbageShare = 0.08
)

func (s *service) share(part float64) int { return int(part * float64(s.config.Limits.Memory)) }

// limitMemory fits Go's collector to the budget, unless the environment has set it.
func (s *service) limitMemory() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(int64(s.share(config.HeapShare)))
	}
	if os.Getenv("GOGC") == "" {
		paceCollector(uint64(s.share(garbageShare)))
	}
}

// paceCollector allows about the same amount of garbage whatever the heap's size. Go's default, as much as is live,
// collects a small heap too often, and doubles a large one, which is mostly frames and costs little to mark.
func paceCollector(garbage uint64) {
	const least, most = 10, 400 // Per cent.
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(min(max(100*garbage/max(live[0].Value.Uint64(), 1), least), most)))
	runtime.AddCleanup(new([32]byte), paceCollector, garbage) // So, again after the next collection.
}
