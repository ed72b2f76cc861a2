// Package seeded makes the property tests of the package that imports it draw the same cases on every
// run. -rapid.seed picks other cases, and -rapid.seed=0 new ones each time.
package seeded

import (
	"flag"

	_ "pgregory.net/rapid" // It defines the flag.
)

func init() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}
