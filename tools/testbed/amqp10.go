package testbed

import (
	"slices"
	"strings"
	"testing"
)

// EveryVersion4 is [EveryVersion] on the releases from 4.0 on, which speak AMQP 1.0 natively.
func EveryVersion4(t *testing.T, test func(*testing.T, *Broker)) {
	t.Helper()
	runOn(t, slices.DeleteFunc(slices.Clone(releaseRoles), func(r role) bool { return strings.HasPrefix(r.program.Version, "3.") }), test)
}
