package redact

import (
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spanloom/spanloom/internal/rawjson"
	"github.com/spanloom/spanloom/pkg/events"
)

const (
	cutOpen, cutClose = "…(truncated ", " chars)"

	cutRoom  = 40  // Characters that a mark takes at most, as a member of an object.
	minShare = 64  // The least room in which a value can be cut.
	share    = 256 // The room that a long value gets before later ones are dropped.
)

func cutMark(lost int) string { return cutOpen + strconv.Itoa(lost) + cutClose }

// splitCut takes the mark of an earlier cut off s.
func splitCut(s string) (kept string, lost int) {
	if rest, ok := strings.CutSuffix(s, cutClose); ok {
		from := digit.back(rest, len(rest))
		if kept, ok = strings.CutSuffix(rest[:from], cutOpen); ok && from < len(rest) && len(rest)-from <= 10 {
			lost, _ = strconv.Atoi(rest[from:])
			return kept, lost
		}
	}
	return s, 0
}

// chars counts characters, and passes quickly over ASCII.
func chars(s string) (n int) {
	for len(s) >= 8 {
		if binary.LittleEndian.Uint64([]byte(s[:8]))&0x8080808080808080 == 0 {
			n, s = n+8, s[8:]
		} else {
			_, size := utf8.DecodeRuneInString(s)
			n, s = n+1, s[size:]
		}
	}
	return n + utf8.RuneCountInString(s)
}

// cutText keeps limit characters, and says how many this cut and earlier ones took.
func cutText(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return cutAt(s, limit, func(rune) int { return 1 })
}

func cutAt(s string, room int, width func(rune) int) string {
	kept, lost := splitCut(s)
	for end, c := range kept {
		if room -= width(c); room >= 0 {
			continue
		}
		for i := max(end-pseudonymLen, 0); i < end; i++ {
			if i+maskLen(kept[i:]) > end { // Half a mask would be taken for a secret.
				end = i
			}
		}
		return kept[:end] + cutMark(lost+chars(kept[end:]))
	}
	return s
}

// quotedWidth is the most characters that c takes in a JSON string.
func quotedWidth(c rune) int {
	switch {
	case c == '"' || c == '\\' || c == '\n' || c == '\r' || c == '\t':
		return 2
	case c < ' ' || c == '\u2028' || c == '\u2029':
		return 6
	}
	return 1
}

// cutJSON caps valid JSON. A string keeps limit characters; anything else keeps
// its structure within limit characters of JSON text.
func cutJSON(value string, limit int) string {
	if len(value) <= limit {
		return value
	}
	switch {
	case value[0] == '"':
		buf := unescape(value[1 : len(value)-1])
		defer buffers.Put(buf)
		if cut := cutText(buf.String(), limit); cut != buf.String() {
			return string(events.Quote(cut))
		}
		return value
	case chars(value) <= limit:
		return value
	case limit < minShare:
		return string(events.Quote(cutText(value, limit)))
	}
	return string(appendCut(nil, value, limit))
}

// appendCut appends a value that is too long in at most room characters.
func appendCut(dst []byte, value string, room int) []byte {
	switch value[0] {
	case '{', '[':
		return appendMembers(dst, value, room)
	case '"':
		buf := unescape(value[1 : len(value)-1])
		defer buffers.Put(buf)
		value = buf.String()
	}
	return append(dst, events.Quote(cutAt(value, room-cutRoom, quotedWidth))...)
}

type member struct {
	key, value string // The key is empty in an array.
	size       int
}

// appendMembers keeps short members whole and lets the long ones share what is
// left, so that a path survives beside a huge content. Members that find no room are dropped from the end.
func appendMembers(dst []byte, container string, room int) []byte {
	room -= cutRoom + len("{}")
	members, lost, room := fittingMembers(container, room)
	most := fairShare(members, room)
	dst = append(dst, container[0])
	for _, m := range members {
		if m.key != "" {
			dst = append(append(dst, m.key...), ':')
		}
		if m.size <= most {
			dst = append(dst, m.value...)
		} else {
			dst = appendCut(dst, m.value, most)
		}
		dst = append(dst, ',')
	}
	if lost > 0 {
		if container[0] == '{' {
			dst = append(dst, `"…":`...)
		}
		dst = append(dst, events.Quote(cutMark(lost))...)
	} else if len(members) > 0 {
		dst = dst[:len(dst)-1]
	}
	return append(dst, container[len(container)-1])
}

// fittingMembers returns the leading members that can each have a useful share,
// the characters of the others, and the room that is left for values.
func fittingMembers(container string, room int) (members []member, lost, forValues int) {
	least, promised := max(minShare, min(share, room/4)), 0
	for key, value := range rawjson.Members(container) {
		size, fixed := chars(value), len(",")
		if key != "" {
			fixed += chars(key) + len(":")
		}
		if promised += min(size, least); lost > 0 || promised+fixed > room {
			lost += fixed + size
			continue
		}
		members, room = append(members, member{key, value, size}), room-fixed
	}
	return members, lost, room
}

// fairShare returns the largest size that, as a cap on every member, lets them all fit.
func fairShare(members []member, room int) int {
	sizes := make([]int, len(members))
	for i, m := range members {
		sizes[i] = m.size
	}
	slices.Sort(sizes)
	left := room
	for i, size := range sizes {
		if each := left / (len(sizes) - i); size > each {
			return each
		}
		left -= size
	}
	return room
}
