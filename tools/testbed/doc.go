// Package testbed runs the real programs that the tests, the demo, the benchmark and the soak
// test are judged against: RabbitMQ, Terraform, OpenTofu, MinIO and Azurite.
//
// Everything listens on loopback, on ports of its own. Functions that take a [testing.TB] fail
// the test and clean up after it; the others return errors and serve programs too.
//
// The package imports nothing from the product, so that it cannot share the product's mistakes.
package testbed

// The environment variables that the test bed reads.
const (
	// EnvState names the file in which `testbed run` describes the brokers that it shares.
	EnvState = "TESTBED_STATE"
	// EnvBin names a folder that holds the provider and the executor, already built.
	EnvBin = "TESTBED_BIN"
	// EnvDir names the folder for installed programs, in place of .testbed in the checkout.
	EnvDir = "TESTBED_DIR"
	// EnvBroker names the folder of a RabbitMQ that takes the place of the pinned [RabbitMQ4].
	EnvBroker = "TESTBED_BROKER"
	// EnvPeerBroker names the folder of a second release. Every node of a cluster but the first then
	// runs that release, and [Source] is the first node of such a cluster.
	EnvPeerBroker = "TESTBED_PEER_BROKER"
)
