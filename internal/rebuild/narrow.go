package rebuild

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/pkg/trace"
)

const (
	// Asking for one key's messages costs about as much as reading so many in a row.
	keyCost = 32
	// aroundBytes bounds what is held of the log outside the wanted stretch.
	aroundBytes = 64 << 20
)

var errTooMuch = errors.New("reading all of the log is cheaper")

// plan is what to read: a stretch of the log, and some messages around it, in log order.
type plan struct {
	stretch trace.Range
	around  []bus.Message
}

// narrow leaves out what cannot bear on the wanted traces. A trace's events share a key, so
// outside the wanted stretch only the keys within it matter. If those have much, it plans for the whole log.
func narrow(ctx context.Context, b *bus.Bus, s State) (plan, error) {
	p := plan{stretch: trace.Range{First: max(s.Wanted.First, s.Log.First), Last: s.Wanted.Last}}
	// Half of what would be saved may be spent, in messages.
	inside := int(p.stretch.Last + 1 - p.stretch.First)
	budget, bytes := (int(s.Log.Last+1-s.Log.First)-inside)/2, 0
	spend := func(messages int) error {
		if budget -= messages; budget < 0 || bytes > aroundBytes {
			return errTooMuch
		}
		return nil
	}
	keys := map[string]bool{}
	err := spend(inside)
	if err == nil {
		err = b.Events().Scan(ctx, ">", p.stretch.First, p.stretch.Last, func(m bus.Message) error {
			if key := m.Key(); !bus.ValidKey(key) {
				return errTooMuch // It cannot be asked for.
			} else if !keys[key] {
				keys[strings.Clone(key)] = true
				return spend(keyCost)
			}
			return nil
		})
	}
	hold := func(m bus.Message) error {
		p.around, bytes = append(p.around, m), bytes+len(m.Data)
		return spend(1)
	}
	for key := range keys {
		if err == nil {
			err = b.ScanKey(ctx, key, s.Log.First, p.stretch.First-1, hold)
		}
		if err == nil {
			err = b.ScanKey(ctx, key, p.stretch.Last+1, s.Log.Last, hold)
		}
	}
	if errors.Is(err, errTooMuch) {
		return plan{stretch: s.Log}, nil
	}
	slices.SortFunc(p.around, func(a, b bus.Message) int { return cmp.Compare(a.Seq, b.Seq) })
	return p, err
}
