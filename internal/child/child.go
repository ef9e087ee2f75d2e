// Package child has what the demo, tests and benchmarks need to start our programs apart from the user's own.
package child

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
)

// Environ returns the environment without SPANLOOM_ and OTEL_ variables, which could send traces to a real store or back end.
func Environ() []string {
	return slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "SPANLOOM_") || strings.HasPrefix(v, "OTEL_")
	})
}

var givenAddresses sync.Map

// FreeAddress returns a loopback address that nothing listens on. It lies below the
// ports of outgoing connections, so it stays free while its server is down.
func FreeAddress() string {
	for range 1000 {
		address := fmt.Sprintf("127.0.0.1:%d", 12000+rand.N(20000))
		if _, given := givenAddresses.LoadOrStore(address, true); given {
			continue
		}
		if l, err := net.Listen("tcp", address); err == nil && l.Close() == nil {
			return address
		}
	}
	panic("no port on 127.0.0.1 can be listened on")
}
