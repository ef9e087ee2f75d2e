package rawjson

import (
	"encoding/json"
	"fmt"
	"strings"
)

// MaxDepth is how deep arrays and objects may nest. It is the limit of encoding/json too.
const MaxDepth = 10_000

// Check returns nil if s is valid JSON, and else an error that wraps a *json.SyntaxError.
func Check(s string) error {
	if Valid(s) {
		return nil
	}
	return fmt.Errorf("not valid JSON: %w", json.Unmarshal([]byte(s), new(json.RawMessage)))
}

// Valid is json.Valid, for a string and several times faster.
func Valid(s string) bool {
	end := validValue(s, space(s, 0), 0)
	return end != invalid && space(s, end) == len(s)
}

// The functions below return the end of what begins at i, or invalid.
const invalid = -1

func validValue(s string, i, depth int) int {
	switch at(s, i) {
	case '"':
		return validString(s, i)
	case '{', '[':
		return validContainer(s, i, depth+1)
	}
	for _, word := range [...]string{"true", "false", "null"} {
		if strings.HasPrefix(s[i:], word) {
			return i + len(word)
		}
	}
	return validNumber(s, i)
}

func validContainer(s string, i, depth int) int {
	closing := s[i] + 2 // In ASCII, for both kinds.
	if i = space(s, i+1); depth > MaxDepth {
		return invalid
	}
	if at(s, i) == closing {
		return i + 1
	}
	for {
		if closing == '}' {
			if i = validString(s, i); i == invalid {
				return invalid
			}
			if i = space(s, i); at(s, i) != ':' {
				return invalid
			}
			i = space(s, i+1)
		}
		if i = validValue(s, i, depth); i == invalid {
			return invalid
		}
		switch i = space(s, i); at(s, i) {
		case closing:
			return i + 1
		case ',':
			i = space(s, i+1)
		default:
			return invalid
		}
	}
}

func validString(s string, i int) int {
	if at(s, i) != '"' {
		return invalid
	}
	end, _ := StringEnd(s, i+1)
	return end
}

func validNumber(s string, i int) int {
	if at(s, i) == '-' {
		i++
	}
	if at(s, i) == '0' {
		i++
	} else {
		i = validDigits(s, i)
	}
	if at(s, i) == '.' {
		i = validDigits(s, i+1)
	}
	if at(s, i)|0x20 == 'e' {
		if i++; at(s, i) == '+' || at(s, i) == '-' {
			i++
		}
		i = validDigits(s, i)
	}
	return i
}

func validDigits(s string, from int) int {
	i := from
	for at(s, i)-'0' <= 9 {
		i++
	}
	if i == from {
		return invalid
	}
	return i
}

func space(s string, i int) int {
	for i < len(s) && s[i] <= ' ' && (s[i] == ' ' || s[i] == '\n' || s[i] == '\t' || s[i] == '\r') {
		i++
	}
	return i
}

// at returns s[i], or 0 if i is out of range.
func at(s string, i int) byte {
	if uint(i) < uint(len(s)) {
		return s[i]
	}
	return 0
}
