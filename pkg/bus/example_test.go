package bus_test

import (
	"fmt"

	"github.com/spanloom/spanloom/pkg/bus"
)

// A session's frames go to one subject, whatever text its id holds.
func ExampleKey() {
	names := bus.Names{Prefix: bus.DefaultPrefix}
	fmt.Println(names.In(bus.Key("support-7731")))
	fmt.Println(names.In(bus.Key("a.b")))
	// Output:
	// spanloom.in.support-7731
	// spanloom.in.~2e7336dc8eba87ef472df568c35482ab
}
