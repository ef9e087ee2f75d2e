package trace

import (
	"encoding/json"
	"slices"
	"strings"
)

// Flags say where a record is damaged or inferred. A summary has the flags of all its spans.
type Flags uint32

// Flags. The bits are part of the stored format.
const (
	Placeholder    Flags = 1 << iota // The assembler made the span up, for a parent or root that never arrived.
	Cycle                            // The span was its own ancestor, and was moved under the root.
	NoStart                          // Only its finish arrived.
	Unfinished                       // Its finish never arrived.
	Abandoned                        // It was running when its agent went silent.
	EndBeforeStart                   // Its clock ran backwards; see Span.RawEnd.
	Conflict                         // Two finishes disagreed. An error won, or else the earlier.
	Inferred                         // An event without a trace id was placed here by its time.
	EventsLost                       // The publisher dropped events, or the log no longer has them.
	CountMismatch                    // Fewer spans arrived than the root counted.
	Truncated                        // The trace passed the size limit, and only its failures were taken after that.
	BadUsage                         // A part of the usage is larger than its whole.
	BadPayload                       // A payload could not be decoded.
	ErrorNoted                       // An annotation reported an error.
	Partial                          // Put together by a store from results that each saw only a part.
	Evicted                          // Closed early, over the memory budget. Its next event revises it.
)

var flagNames = []string{
	"placeholder", "cycle", "no_start", "unfinished", "abandoned", "end_before_start", "conflict", "inferred",
	"events_lost", "count_mismatch", "truncated", "bad_usage", "bad_payload", "error_noted", "partial", "evicted",
}

// Has reports whether any of other is set.
func (f Flags) Has(other Flags) bool { return f&other != 0 }

// Names lists the flags that are set. It never returns nil.
func (f Flags) Names() []string {
	names := []string{}
	for i, name := range flagNames {
		if f.Has(1 << i) {
			names = append(names, name)
		}
	}
	return names
}

func (f Flags) String() string { return strings.Join(f.Names(), ",") }

// MarshalJSON writes a list of names.
func (f Flags) MarshalJSON() ([]byte, error) { return json.Marshal(f.Names()) }

// UnmarshalJSON reads a list of names, and passes over those of a later release.
func (f *Flags) UnmarshalJSON(text []byte) error {
	var names []string
	err := json.Unmarshal(text, &names)
	for _, name := range names {
		if i := slices.Index(flagNames, name); i >= 0 {
			*f |= 1 << i
		}
	}
	return err
}
