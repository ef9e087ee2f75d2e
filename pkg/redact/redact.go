// Package redact masks secrets and caps payloads, so that neither leaves the
// process that saw them.
//
// Masking comes before cutting, so a cut never leaves half a secret. Applying
// a Redactor to its own output changes nothing, so every stage of the pipeline
// can apply one without knowing what came before.
package redact

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/spanloom/spanloom/pkg/events"
)

// Mask stands where a secret was.
const Mask = "***REDACTED***"

// Limits, in characters.
const (
	DefaultMaxChars = 8192
	maxNameChars    = 256
)

// Config adds to the built-in rules. The zero Config is the safe default.
type Config struct {
	// MaxChars caps each payload, error text and attribute value. Default DefaultMaxChars.
	MaxChars int `yaml:"max_chars"`
	// Keys are more keys whose values are masked. Case and separators do not
	// matter, and a key also matches as the end of a longer one.
	Keys []string `yaml:"keys"`
	// Patterns are regular expressions whose matches are masked in any text.
	Patterns []string `yaml:"patterns"`
	// HashKeys and HashPatterns put a keyed hash in place of the value, so equal values can still be matched.
	HashKeys     []string `yaml:"hash_keys"`
	HashPatterns []string `yaml:"hash_patterns"`
	// HashKeyEnv names the environment variable that holds the hash's key.
	HashKeyEnv string `yaml:"hash_key_env"`
	// Disabled turns masking off. Text is still repaired and capped.
	Disabled bool `yaml:"disabled"`
	// Custom edits a copy of each body before the built-in rules see it. If it
	// fails or panics, the body's content is dropped. Calls may overlap.
	Custom func(*events.Body) error `yaml:"-"`
}

// Redactor applies a Config. It is safe for concurrent use, allocates nothing
// for clean events with familiar keys, and replaces what a caller may share
// with a copy instead of writing through it.
type Redactor struct {
	maxChars int
	keys     []keyRule
	patterns []patternRule
	hashKey  []byte
	disabled bool
	custom   func(*events.Body) error

	knownKeys [4096]atomic.Pointer[knownKey]
}

type patternRule struct {
	*regexp.Regexp
	hash bool
}

// Default returns a Redactor with the built-in rules.
func Default() *Redactor { return builtIn }

var builtIn = &Redactor{maxChars: DefaultMaxChars}

// New checks cfg and reads the hash's key.
func New(cfg Config) (*Redactor, error) {
	r := &Redactor{maxChars: cmp.Or(cfg.MaxChars, DefaultMaxChars), disabled: cfg.Disabled, custom: cfg.Custom}
	if cfg.MaxChars < 0 {
		return nil, errors.New("redact: max_chars must be 1 or more")
	}
	if cfg.HashKeyEnv != "" {
		if r.hashKey = []byte(os.Getenv(cfg.HashKeyEnv)); len(r.hashKey) == 0 {
			return nil, errors.New("redact: the environment variable that hash_key_env names is not set")
		}
	} else if len(cfg.HashKeys)+len(cfg.HashPatterns) > 0 {
		return nil, errors.New("redact: hashing needs hash_key_env, the name of a variable that holds the key")
	}
	err := errors.Join(
		r.addKeys(cfg.Keys, secret), r.addKeys(cfg.HashKeys, hashed),
		r.addPatterns(cfg.Patterns, false), r.addPatterns(cfg.HashPatterns, true))
	if err != nil {
		return nil, fmt.Errorf("redact: %w", err)
	}
	return r, nil
}

func (r *Redactor) addPatterns(patterns []string, hash bool) error {
	for _, pattern := range patterns {
		re, err := regexp.Compile(pattern)
		if err != nil {
			return err
		}
		if re.MatchString("") {
			return fmt.Errorf("pattern %q matches empty text", pattern)
		}
		r.patterns = append(r.patterns, patternRule{re, hash})
	}
	return nil
}

// Text masks the secrets in s, repairs its UTF-8 and makes NUL visible.
func (r *Redactor) Text(s string) string {
	if r.harmless(s) {
		return s
	}
	return settle(Clean(s), func(s string) string { return r.mask(s, 0) })
}

// Name is Text, cut at a length fit for names.
func (r *Redactor) Name(s string) string { return r.capped(s, maxNameChars) }

func (r *Redactor) capped(s string, limit int) string {
	if len(s) <= limit && r.harmless(s) {
		return s
	}
	return settle(Clean(s), func(s string) string { return cutText(r.mask(s, 0), limit) })
}

// Identity is for values that tell things apart, such as users and call ids.
// What Name would change becomes a stable pseudonym instead, so distinct values
// stay distinct, and a look-up finds one by applying Identity to its query.
func (r *Redactor) Identity(s string) string {
	if s == "" || r.Name(s) == s {
		return s
	}
	return r.pseudonym(s)
}

// Clean repairs UTF-8 and replaces NUL, which databases refuse, with its symbol.
func Clean(s string) string {
	if !utf8.ValidString(s) {
		s = strings.ToValidUTF8(s, "\uFFFD")
	}
	return strings.ReplaceAll(s, "\x00", "\u2400")
}

// settle repeats step until nothing changes, because a mask or a cut can leave
// its neighbours looking like a secret.
func settle(s string, step func(string) string) string {
	for range 8 {
		next := step(s)
		if next == s {
			break
		}
		s = next
	}
	return s
}

const (
	pseudonymPrefix = "***id-"
	pseudonymBytes  = 12
	pseudonymLen    = len(pseudonymPrefix) + 2*pseudonymBytes + len("***")
)

func (r *Redactor) pseudonym(s string) string {
	mac := hmac.New(sha256.New, r.hashKey)
	mac.Write([]byte(s))
	return pseudonymPrefix + hex.EncodeToString(mac.Sum(nil)[:pseudonymBytes]) + "***"
}

// maskLen returns the length of the mask or pseudonym that s begins with, or 0.
func maskLen(s string) int {
	switch {
	case strings.HasPrefix(s, Mask):
		return len(Mask)
	case len(s) >= pseudonymLen && strings.HasPrefix(s, pseudonymPrefix) && s[hexDigit.skip(s[:pseudonymLen], len(pseudonymPrefix)):pseudonymLen] == "***":
		return pseudonymLen
	}
	return 0
}

// hidden reports whether s has nothing left to hide.
func hidden(s string) bool {
	s, _ = splitCut(s)
	return maskLen(s) == len(s)
}
