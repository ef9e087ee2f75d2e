package bus

import (
	"crypto/sha256"
	"encoding/hex"
	"hash/fnv"
	"strconv"
	"strings"

	"github.com/spanloom/spanloom/pkg/events"
)

// Names builds a pipeline's subjects and stream names from its prefix.
type Names struct{ Prefix string }

// Subject joins tokens under the prefix.
func (n Names) Subject(tokens ...string) string { return n.Prefix + "." + strings.Join(tokens, ".") }

// StreamName returns the name of one of the pipeline's streams, such as SPANLOOM_EVENTS.
func (n Names) StreamName(stream string) string { return strings.ToUpper(n.Prefix) + "_" + stream }

// In returns the subject that publishers write a key's frames to.
func (n Names) In(key string) string { return n.Prefix + ".in." + key }

// Logged returns the subject under which the log stores a key's frames. The key may be *.
func (n Names) Logged(partition int, key string) string {
	return n.Subject("events", strconv.Itoa(partition), key)
}

// Key returns the subject token of a session: the id itself if it is plain, and else ~ and its digest.
func Key(session string) string {
	if isPlain(session) {
		return session
	}
	return "~" + events.Digest(session).String()
}

// TraceKey returns the key of a trace whose session is not known. There are
// 4,096 of them, because a subject for each trace would exhaust the server.
func TraceKey(id events.TraceID) string {
	sum := sha256.Sum256(id[:])
	return events.TraceKeyPrefix + hex.EncodeToString(sum[:2])[:3]
}

// ValidKey reports whether key could have come from Key or TraceKey, and so is safe in a subject.
func ValidKey(key string) bool { return isPlain(strings.TrimPrefix(key, "~")) }

func isPlain(s string) bool {
	for _, c := range []byte(s) {
		if letter := c | 0x20; (letter < 'a' || letter > 'z') && (c < '0' || c > ':') && c != '_' && c != '-' {
			return false
		}
	}
	return s != "" && len(s) <= 128
}

// Partition returns the partition of a key, as the server's subject transform works it out.
func Partition(key string, partitions int) int {
	h := fnv.New32a()
	h.Write([]byte(key))
	return int(h.Sum32() % uint32(partitions))
}
