package topology

import (
	"fmt"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// BenchmarkPlan reads, selects and renames definitions with a binding and a
// policy for each queue, and plans them against a target with as many queues of
// its own. The time per queue should not grow with their number.
func BenchmarkPlan(b *testing.B) {
	for _, queues := range []int{1_000, 10_000} {
		b.Run(fmt.Sprint(queues), func(b *testing.B) {
			backup, current := manyQueues("old", "restored", queues, queues), manyQueues("new", "live", queues, 0)
			settings := config.Default().Restore
			settings.Queues.Include = []string{"restored-*"}
			settings.VhostMapping = map[string]string{"old": "new"}
			for b.Loop() {
				plan := Compare(Prepare(mustParse(b, backup), nil, settings), Target{
					Version: broker.Version{Major: 4}, Current: mustParse(b, current), Manager: Manager{IsAdministrator: true},
				}, settings)
				if plan.Err() != nil || len(plan.With(Create)) < 2*queues {
					b.Fatalf("planned %d creations: %v", len(plan.With(Create)), plan.Err())
				}
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*queues), "µs/queue")
		})
	}
}

func manyQueues(vhost, prefix string, queues, policies int) []byte {
	list := func(n int, template string) string {
		entries := make([]string, n)
		for i := range entries {
			entries[i] = fmt.Sprintf(template, vhost, prefix, i)
		}
		return strings.Join(entries, ",")
	}
	return fmt.Appendf(nil, `{"queues": [%s], "bindings": [%s], "policies": [%s]}`,
		list(queues, `{"vhost": %q, "name": "%s-%d", "arguments": {"x-max-length": 1000}}`),
		list(queues, `{"vhost": %q, "source": "amq.topic", "destination": "%s-%d", "destination_type": "queue"}`),
		list(policies, `{"vhost": %q, "name": "p%[3]d", "pattern": "^%[2]s-%[3]d$", "definition": {"message-ttl": 1000}}`))
}

func mustParse(b *testing.B, data []byte) *definitions.Document {
	b.Helper()
	doc, err := definitions.Parse(data)
	if err != nil {
		b.Fatal(err)
	}
	return doc
}
