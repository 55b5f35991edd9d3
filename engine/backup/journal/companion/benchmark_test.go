package companion_test

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

var (
	journaledQueues = flag.Int("journaled", 500, "queues that BenchmarkCheck journals")
	otherBindings   = flag.Int("bindings", 100_000, "bindings of other queues in BenchmarkCheck")
)

// BenchmarkCheck times a check that finds nothing to do, against one listing of the vhost's bindings.
func BenchmarkCheck(b *testing.B) {
	v := testbed.PrivateBroker(b, testbed.Options{}).VHost(b)
	ch := v.Channel(b)
	for n := range *journaledQueues {
		name := fmt.Sprint("orders.", n)
		must(b, testbed.DeclareQueue(ch, name, testbed.Classic, nil))
		must(b, ch.QueueBind(name, name, "amq.topic", false, nil))
	}
	j := newJob(b, v, "orders.*")
	j.sync(b)
	measure := func(b *testing.B) {
		b.Helper()
		began := time.Now()
		_, err := j.broker.Client.Management.Bindings(b.Context(), v.Name)
		must(b, err)
		listing := time.Since(began)
		for b.Loop() {
			// Plan reads as Sync does, but never rests.
			_, err := j.Plan(b.Context())
			must(b, err)
		}
		b.ReportMetric(b.Elapsed().Seconds()/float64(b.N)/listing.Seconds(), "listings/op")
	}
	b.Run("alone", measure)

	const perQueue = 100
	for n := range *otherBindings {
		queue := fmt.Sprint("other.", n/perQueue)
		if n%perQueue == 0 {
			must(b, testbed.DeclareQueue(ch, queue, testbed.Classic, nil))
		}
		must(b, ch.QueueBind(queue, fmt.Sprint(n), "amq.direct", false, nil))
	}
	b.Run("among other bindings", measure)
}
