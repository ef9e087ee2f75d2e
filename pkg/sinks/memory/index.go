package memory

import (
	"cmp"
	"slices"

	"github.com/spanloom/spanloom/pkg/sinks/internal/core"
)

// index lists the turns, and those that have each term, in order of writing.
type index struct {
	all    []*turn
	byTerm map[core.Term][]*turn
}

func (x *index) add(t *turn) {
	x.all = append(x.all, t)
	for _, term := range t.terms {
		x.byTerm[term] = append(x.byTerm[term], t)
	}
}

func (x *index) remove(t *turn) {
	x.all = without(x.all, t)
	for _, term := range t.terms {
		if rest := without(x.byTerm[term], t); len(rest) > 0 {
			x.byTerm[term] = rest
		} else {
			delete(x.byTerm, term)
		}
	}
}

func byWriting(a, b *turn) int { return cmp.Compare(a.seq, b.seq) }

// without closes the gap from the nearer end, since it is mostly the oldest that go, or the newest that are revised.
func without(turns []*turn, t *turn) []*turn {
	i, _ := slices.BinarySearchFunc(turns, t, byWriting)
	if i > len(turns)/2 {
		return slices.Delete(turns, i, i+1)
	}
	copy(turns[1:], turns[:i])
	turns[0] = nil
	return turns[1:]
}

// candidates returns a copy of the shortest list that has every match, in order of writing.
func (x *index) candidates(f *core.Filter) []*turn {
	terms, shortest := f.Terms, x.all
	if term, ok := f.TracePrefixTerm(); ok {
		terms = append(slices.Clip(terms), term)
	}
	for _, term := range terms {
		if turns := x.byTerm[term]; len(turns) < len(shortest) {
			shortest = turns
		}
	}
	turns := slices.Concat(shortest, x.byTerm[core.Unlisted])
	if len(turns) > len(shortest) {
		slices.SortFunc(turns, byWriting)
	}
	return slices.Compact(turns)
}
