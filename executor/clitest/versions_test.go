package clitest

import (
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestRoundTripOnEveryVersion(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		const count = 300
		s, source := newShell(t), b.VHost(t)
		source.Exchange(t, "shop", "topic")
		source.Policy(t, "bounded", ".*", map[string]any{"max-length-bytes": 1 << 30})
		for _, queue := range []string{testbed.Classic, testbed.Quorum, testbed.Stream} {
			source.Declare(t, queue, queue, nil)
			source.Bind(t, queue, "shop", "sold.#")
		}
		source.Publish(t, "shop", "sold.out", count, func(i int) amqp.Publishing {
			message := testbed.Numbered(0, 100)(i)
			message.ContentType, message.Headers = "text/plain", amqp.Table{"number": int64(i)}
			return message
		})
		want, topology := contentsOf(source.ReadStream(t, testbed.Stream, count)), topologyOf(t, source)

		s.use("SOURCE", source)
		s.run("backup --config "+s.file(backupYAML), 0)
		for _, queue := range []string{testbed.Classic, testbed.Quorum} {
			wantEqual(t, "the source's "+queue, contentsOf(source.Drain(t, queue, count)), want)
		}

		// Into the same release, and into the one that a user would move to.
		for _, target := range []*testbed.VHost{b.VHost(t), testbed.Target(t).VHost(t)} {
			s.use("TARGET", target)
			s.run("restore --config "+s.file(restoreYAML), 0)
			on := " on " + target.Broker.Version
			wantEqual(t, "definitions"+on, topologyOf(t, target), topology)
			for _, queue := range []string{testbed.Classic, testbed.Quorum} {
				wantEqual(t, queue+on, contentsOf(target.Drain(t, queue, count)), want)
			}
			// A message published now shows that the stream ends where it should.
			target.Publish(t, "shop", "sold.last", 1, testbed.Numbered(count, 0))
			stream := target.ReadStream(t, testbed.Stream, count+1)
			wantEqual(t, "stream"+on, contentsOf(stream[:count]), want)
			wantEqual(t, "the stream's last message"+on, testbed.Number(stream[count].Body), count)
		}
	})
}

// content is what every type of queue keeps of a message, on every release.
type content struct {
	Body, ContentType, RoutingKey string
	Number                        any
}

func contentsOf(deliveries []amqp.Delivery) []content {
	contents := make([]content, len(deliveries))
	for i, d := range deliveries {
		contents[i] = content{string(d.Body), d.ContentType, d.RoutingKey, d.Headers["number"]}
	}
	return contents
}

// definition has the fields of a queue, exchange, binding or policy that all releases list alike.
type definition struct {
	Name, Type, Source, Destination, Pattern string
	RoutingKey                               string `json:"routing_key"`
	Durable                                  bool
	Definition                               struct {
		MaxLengthBytes int64 `json:"max-length-bytes"`
	}
}

func topologyOf(t *testing.T, v *testbed.VHost) map[definition]bool {
	t.Helper()
	all := map[definition]bool{}
	for _, list := range []string{"queues", "exchanges", "bindings", "policies"} {
		var listed []definition
		v.Broker.API(t, http.MethodGet, testbed.Path(list, v.Name)+"?disable_stats=true", nil, &listed)
		for _, d := range listed {
			// A job's lock outlasts its process by a moment.
			if !strings.HasPrefix(d.Name, "rabbitmq-backup.") && !strings.HasPrefix(d.Destination, "rabbitmq-backup.") {
				all[d] = true
			}
		}
	}
	return all
}
