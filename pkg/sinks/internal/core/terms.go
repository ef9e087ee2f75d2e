package core

import (
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Term is the hash of a fact that turns are looked up by, such as "calls the
// tool Read". An index of terms holds no text of users, and takes no query
// language from them. Terms may collide: they narrow, and Filter decides.
// They are stored, so a change to one needs a migration.
type Term int64

type field uint64

const (
	bySession field = iota + 1
	byUser
	byAgent
	byService
	byEnvironment
	byStatus
	byKept
	byTool
	byModel
	byRisk
	byTrace
	byShortTracePrefix
	byLongTracePrefix
	byShortSpanPrefix
	byLongSpanPrefix
	byAttr
	byAnything
)

// The shortest prefixes of ids, in hex digits, that are rare enough to need an index.
const (
	TraceDigits = 3
	spanDigits  = 4
)

// prefixes are the lengths, in hex digits and longest first, at which the beginning of an id is a term.
type prefixes []struct {
	field
	digits int
}

var (
	tracePrefixes = prefixes{{byLongTracePrefix, 6}, {byShortTracePrefix, TraceDigits}}
	spanPrefixes  = prefixes{{byLongSpanPrefix, 8}, {byShortSpanPrefix, spanDigits}}
)

func (ps prefixes) append(terms []Term, id []byte) []Term {
	for _, p := range ps {
		terms = append(terms, p.prefix(id, p.digits))
	}
	return terms
}

func (ps prefixes) narrowest(of Prefix) (Term, bool) {
	for _, p := range ps {
		if of.Digits >= p.digits {
			return p.prefix(of.Low, p.digits), true
		}
	}
	return 0, false
}

// mix is the finalizer of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func (f field) number(n uint64) Term { return Term(mix(n + uint64(f)*0x9e3779b97f4a7c15)) }
func (f field) text(s string) Term   { return f.number(xxhash.Sum64String(s)) }

func (f field) truth(b bool) Term {
	if b {
		return f.number(1)
	}
	return f.number(0)
}

func (f field) prefix(id []byte, digits int) Term {
	return f.number(binary.BigEndian.Uint64(id) >> (64 - 4*digits))
}

func attrTerm(key string, value uint64) Term {
	return byAttr.number(mix(xxhash.Sum64String(key)) ^ value)
}

// SessionTerm is the term that every turn of a session has.
func SessionTerm(d events.SessionDigest) Term { return bySession.number(binary.BigEndian.Uint64(d[:])) }

// TraceTerm and the terms of AppendTracePrefixes stand in for a sorted index of trace ids, in a store that has none.
func TraceTerm(id events.TraceID) Term { return byTrace.number(xxhash.Sum64(id[:])) }

// AppendTracePrefixes appends the terms for the beginnings of an id.
func AppendTracePrefixes(terms []Term, id events.TraceID) []Term {
	return tracePrefixes.append(terms, id[:])
}

// TracePrefixTerm returns the rarest such term that every match has, if there is one.
func (f *Filter) TracePrefixTerm() (Term, bool) { return tracePrefixes.narrowest(f.Traces) }

// AppendTerms appends a turn's terms, some of them more than once.
func AppendTerms(terms []Term, t *trace.Trace) []Term {
	terms = appendSummaryTerms(terms, &t.Summary)
	var digits [20]byte
	for i := range t.Spans {
		s := &t.Spans[i]
		terms = spanPrefixes.append(terms, s.ID[:])
		for j := range s.Attrs {
			if a := &s.Attrs[j]; a.Value.Type() == events.IntType {
				terms = append(terms, attrTerm(a.Key, xxhash.Sum64(strconv.AppendInt(digits[:0], a.Value.Int(), 10))))
			} else {
				terms = append(terms, attrTerm(a.Key, xxhash.Sum64String(a.Value.String())))
			}
		}
	}
	return terms
}

func appendSummaryTerms(terms []Term, s *trace.Summary) []Term {
	terms = append(terms, SessionTerm(events.Digest(s.Session)), byStatus.number(uint64(s.Status)), byKept.truth(s.Kept))
	terms = byUser.appendSet(terms, s.User)
	terms = byAgent.appendSet(terms, s.Agent)
	terms = byService.appendSet(terms, s.Service)
	terms = byEnvironment.appendSet(terms, s.Environment)
	if s.IsError() {
		terms = append(terms, byStatus.number(uint64(events.Error)))
	}
	for risk := s.Risk; risk > 0; risk-- {
		terms = append(terms, byRisk.number(uint64(risk)))
	}
	for i := range s.Tools {
		terms = byTool.appendSet(terms, s.Tools[i].Name)
	}
	for i := range s.Models {
		terms = byModel.appendSet(terms, s.Models[i].Model)
	}
	return terms
}

func (f field) appendSet(terms []Term, s string) []Term {
	if s == "" {
		return terms
	}
	return append(terms, f.text(s))
}

// maxTerms bounds the list that a database keeps for one turn.
const maxTerms = 50_000

// Unlisted stands for all the terms of a turn that has too many to list.
// Such a turn has only this and its SessionTerm, and may match any query.
var Unlisted = byAnything.number(0)

// TermList returns a turn's terms once each and in order, for a store that keeps them in one field.
func TermList(t *trace.Trace) []Term {
	terms := AppendTerms(nil, t)
	slices.Sort(terms)
	if terms = slices.Compact(terms); len(terms) > maxTerms {
		terms = []Term{Unlisted, SessionTerm(events.Digest(t.Session))}
		slices.Sort(terms)
	}
	return slices.Clone(terms)
}
