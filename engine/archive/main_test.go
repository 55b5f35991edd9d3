package archive

import (
	"flag"
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// TestMain seeds the property tests. Pass -rapid.seed=0 for a random seed.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	testbed.Main(m)
}
