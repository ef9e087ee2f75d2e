package redact

import (
	"bytes"
	"fmt"
	"hash/maphash"
	"math/rand/v2"
	"strings"
	"sync/atomic"
)

// secrecy is what a key says about its value.
type secrecy uint8

const (
	public     secrecy = iota
	secretText         // Numbers are counters and stay; text is masked.
	secret
	hashed
)

type keyRule struct {
	ending  []byte
	secrecy secrecy
}

var (
	secretWords = byInitial("token secret password passwd passphrase credential authorization cookie cardnumber amzsignature " +
		"apikey privatekey accesskey accountkey signingkey encryptionkey masterkey subscriptionkey")
	// After a secret word, these make the key a fact about the secret, or another word altogether.
	describing = byteList("count usage used detail limit budget length type name file path expir modality policy required iz ary cutter")
	// Before "token", these make it the model's unit.
	counting = byteList("first last per max min num input output total prompt completion")

	// Every secret key holds one of these fragments, and few others do.
	keyCues = func() (v sieve) {
		for fragment := range strings.FieldsSeq("token secret pass pwd cred autho cookie card signat key cvv") {
			v.add(anyCase(fragment)...)
		}
		return v
	}()
)

func byteList(words string) [][]byte { return bytes.Fields([]byte(words)) }

func byInitial(words string) (table [256][][]byte) {
	for _, w := range byteList(words) {
		table[w[0]] = append(table[w[0]], w)
	}
	return table
}

func (r *Redactor) addKeys(keys []string, s secrecy) error {
	for _, key := range keys {
		ending := squeeze(nil, key)
		if len(ending) == 0 {
			return fmt.Errorf("key %q has no letters", key)
		}
		r.keys = append(r.keys, keyRule{ending, s})
	}
	return nil
}

// squeeze appends key in lower case and without separators.
func squeeze(dst []byte, key string) []byte {
	for _, c := range []byte(key) {
		switch {
		case classes[c]&upper != 0:
			dst = append(dst, c|0x20)
		case classes[c]&(joiner|dot|blank) == 0:
			dst = append(dst, c)
		}
	}
	return dst
}

// knownKey is an attribute's key that needs no masking itself.
type knownKey struct {
	key     string
	secrecy secrecy
}

var keySeed = maphash.MakeSeed()

func (r *Redactor) slot(key string) *atomic.Pointer[knownKey] {
	return &r.knownKeys[maphash.String(keySeed, key)%uint64(len(r.knownKeys))]
}

// recall returns the verdict on an attribute's key, if it is remembered. The same few keys come on every span.
func (r *Redactor) recall(key string) (level secrecy, known bool) {
	if k := r.slot(key).Load(); k != nil && k.key == key {
		return k.secrecy, true
	}
	return public, false
}

// learn masks an attribute's key and judges it.
func (r *Redactor) learn(key string) (masked string, level secrecy) {
	masked, level = r.Name(key), r.secrecyOf(key)
	// A slot changes hands seldom, or two keys that share it would allocate on every span.
	if slot := r.slot(key); masked == key && (slot.Load() == nil || rand.N(64) == 0) {
		slot.Store(&knownKey{strings.Clone(key), level})
	}
	return masked, level
}

func (r *Redactor) secrecyOf(key string) secrecy {
	if keyCues.matches(key) == 0 && len(r.keys) == 0 || r.disabled {
		return public
	}
	var buf [128]byte
	name := squeeze(buf[:0], key[max(len(key)-len(buf), 0):])
	for _, rule := range r.keys {
		if bytes.HasSuffix(name, rule.ending) {
			return rule.secrecy
		}
	}
	found := shortSecrecy(key, name)
	for i, c := range name {
		for _, w := range secretWords[c] {
			if bytes.HasPrefix(name[i:], w) {
				found = max(found, wordSecrecy(name[:i], w, name[i+len(w):]))
			}
		}
	}
	return found
}

// secrecyAfter judges the item that follows this one in a JSON array: a command's words, or a header as a pair.
func (r *Redactor) secrecyAfter(item string) secrecy {
	if flag, ok := strings.CutPrefix(item, `"--`); ok {
		return r.flagSecrecy(strings.TrimSuffix(flag, `"`))
	}
	if strings.EqualFold(item, `"authorization"`) || strings.EqualFold(item, `"x-api-key"`) {
		return r.secrecyOf(item[1 : len(item)-1])
	}
	return public
}

// isCard reports whether a number is a card's. Its digits alone could be an id's, so its key has to agree.
func (r *Redactor) isCard(key, number string) bool {
	if len(number) < 14 || r.disabled || !strings.Contains(strings.ToLower(key), "card") || r.isNumericID(key, number) {
		return false
	}
	return findCard(r, number, cardCueLen-1).to > 0
}

// shortSecrecy judges the words that are too common to count wherever they appear.
func shortSecrecy(key string, name []byte) secrecy {
	switch {
	case key == "PWD" || key == "OLDPWD" || strings.HasSuffix(key, "PUBLIC_KEY"):
	case bytes.HasSuffix(name, []byte("pwd")), string(name) == "cvv", strings.HasSuffix(key, "_PASS"):
		return secret
	case key == "pass", strings.HasSuffix(key, "_pass"), strings.HasSuffix(key, "_KEY"):
		return secretText
	}
	return public
}

func wordSecrecy(before, w, after []byte) secrecy {
	afterPlural, plural := bytes.CutPrefix(after, []byte("s"))
	for _, d := range describing {
		if bytes.HasPrefix(afterPlural, d) {
			return public
		}
	}
	if string(w) != "token" {
		if string(after) == "id" {
			return secretText
		}
		return secret
	}
	for _, c := range counting {
		if bytes.HasSuffix(before, c) {
			if plural {
				return public
			}
			return secretText
		}
	}
	if len(after) > 0 {
		return secretText
	}
	return secret
}

// spares reports whether text may stay under a key of this secrecy.
func (s secrecy) spares(text string) bool {
	return s == public || hidden(text) || s == secretText && (digit|dot).all(text)
}

// hide returns what stands for a value under a key of this secrecy.
func (r *Redactor) hide(s secrecy, value string) string {
	if s == hashed {
		return r.pseudonym(value)
	}
	return Mask
}

// isNumericID reports whether a value is an id, which could by chance pass for a card number.
func (r *Redactor) isNumericID(key, value string) bool {
	key = strings.TrimSuffix(key, "s")
	return len(r.patterns) == 0 && digit.all(value) && len(key) >= 2 && strings.EqualFold(key[len(key)-2:], "id")
}
