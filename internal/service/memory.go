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
	inboxShare   = 0.02
	// Garbage gathers until the heap has this size, if what is live leaves room.
	easyShare = 0.5
	// Between these sizes of what is live, the log is read less and less often.
	roomyShare, tightShare = 0.35, 0.4
)

func (s *service) share(part float64) int { return int(part * float64(s.config.Limits.Memory)) }

// limitMemory fits Go's collector to the budget, unless the environment has set it.
func (s *service) limitMemory() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(int64(s.share(config.HeapShare)))
	}
	if os.Getenv("GOGC") == "" {
		paceCollector(uint64(s.share(easyShare)))
	}
}

// paceCollector lets the heap grow towards a size. Go's default, to twice what is live, collects a
// small heap too often, and doubles a large one, which is mostly frames and costs little to mark.
func paceCollector(size uint64) {
	const least, most = 115, 500 // Per cent of what is live.
	debug.SetGCPercent(int(min(max(100*size/max(liveHeap(), 1), least), most)) - 100)
	runtime.AddCleanup(new([32]byte), paceCollector, size) // So, again after the next collection.
}

// patience trades delay for memory. For ten seconds the embedded server holds on to each 8 MB block that was
// read while it was being written, which at a high rate is more than the budget. One that fills unread is reused at once.
func (s *service) patience() float64 {
	if !s.flags.embedded() {
		return 0
	}
	return (float64(liveHeap())/float64(s.config.Limits.Memory) - roomyShare) / (tightShare - roomyShare)
}

// liveHeap returns the bytes that the last collection found in use.
func liveHeap() uint64 {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	return live[0].Value.Uint64()
}
