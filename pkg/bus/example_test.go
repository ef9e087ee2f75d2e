package bus_test

import (
	"fmt"

	"github.com/spanloom/spanloom/pkg/bus"
)

// A session's frames go to one subject, whatever text its id holds.
func ExampleKey() {
	fmt.Println(bus.DefaultPrefix + ".in." + bus.Key("support-7731"))
	fmt.Println(bus.DefaultPrefix + ".in." + bus.Key("a.b"))
	// Output:
	// spanloom.in.support-7731
	// spanloom.in.~2e7336dc8eba87ef472df568c35482ab
}
