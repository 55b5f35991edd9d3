package main

import (
	"math/rand/v2"
	"net/http"

	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

// A managementFault spoils a share of a run's management requests. The zero value spoils none.
type managementFault struct {
	kind  proxy.Fault
	share float64
	seed  uint64
	// hits may be read once the proxy has another rule.
	hits int
}

func drawManagementFault(random *rand.Rand) managementFault {
	if random.IntN(3) > 0 {
		return managementFault{}
	}
	return managementFault{kind: pick(random, proxy.Faults()...), share: 0.03 + 0.22*random.Float64(), seed: random.Uint64()}
}

func (f *managementFault) rule() proxy.Rule {
	random := rand.New(rand.NewPCG(f.seed, 0))
	return func(int, *http.Request) proxy.Fault {
		if random.Float64() >= f.share {
			return proxy.Pass
		}
		f.hits++
		return f.kind
	}
}
