package bus_test

import (
	"testing"

	"github.com/spanloom/spanloom/internal/bus"
)

func TestSafeURLShowsNoPartOfASecret(t *testing.T) {
	for url, want := range map[string]string{
		"":                                     "",
		"sqlite:/data/traces.db":               "sqlite:/data/traces.db",
		"u:secret@a:4222":                      "a:4222",
		"a:4222,b:4222":                        "a:4222,b:4222",
		"tls://u:secret@a,tls://u:secret@b":    "tls://a,tls://b",
		"nats://u:se,cr,et@a":                  "nats://a",
		"nats://u:se?cret@a":                   "nats://...",
		"mongodb://u:secret@a,b/db?p=k:v,t:se": "mongodb://a,b/db",
		"postgres://db/x?password=se@cret":     "postgres://...",
		"postgres://db/x?user=a@b&password=se": "postgres://...",
	} {
		if got := bus.SafeURL(url); got != want {
			t.Errorf("%s gives %s, want %s", url, got, want)
		}
	}
}
