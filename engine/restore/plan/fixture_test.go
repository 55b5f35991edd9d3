package plan_test

import (
	"encoding/json"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
)

var (
	orders    = plan.QueueName{Vhost: "shop", Name: "orders"}
	countedAt = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)
)

const hour = 3_600_000

// fixture is a restore that nothing is wrong with: ten messages of 100 bytes,
// into an empty classic queue, without management access.
type fixture struct {
	t        *testing.T
	manifest manifest.Manifest
	settings plan.Settings
	storage  plan.Storage
	target   plan.Target
	progress plan.Progress

	// document is the backup's definitions, or nil.
	document *definitions.Document
	// recorded and segment point into the manifest.
	recorded *manifest.Queue
	segment  *manifest.Segment
	// These are the facts of the one queue and its vhost.
	queue plan.QueueFacts
	vhost plan.Vhost
	claim plan.Claim
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{
		t: t, settings: plan.Settings{Restore: config.Default().Restore, RestartWith: "--restart"},
		target: plan.Target{User: "restorer", URLVhost: "/"},
		queue:  plan.QueueFacts{Depth: plan.Depth{Presence: plan.Present, CountedAt: countedAt}},
		manifest: manifest.Manifest{Status: manifest.Complete, Queues: []manifest.Queue{{
			Vhost: orders.Vhost, Name: orders.Name, QueueType: config.Classic, Status: manifest.Captured, Protocol: manifest.OverAMQP,
			MessageCount: 10, Arguments: map[string]json.RawMessage{},
			Segments: []manifest.Segment{{
				Object: manifest.Object{Key: "segment-1"}, RecordCount: 10, BodyBytes: 1000, LargestMessage: 100,
				Exchanges: []string{"events"}, BackedUpAt: manifest.Range{First: 1000, Last: 2000},
			}},
		}}},
	}
	f.settings.RestoreDefinitions, f.settings.CreateMissingQueues = false, false
	f.recorded, f.segment = &f.manifest.Queues[0], &f.manifest.Queues[0].Segments[0]
	return f
}

func (f *fixture) facts() plan.Facts {
	f.storage.HasDefinitions, f.storage.Prepared = f.document != nil, topology.Prepare(f.document, f.manifest.Queues, f.settings.Restore)
	f.target.Queues = map[plan.QueueName]plan.QueueFacts{{Vhost: f.recorded.Vhost, Name: f.recorded.Name}: f.queue}
	f.target.Vhosts, f.target.Claims = map[string]plan.Vhost{orders.Vhost: f.vhost}, map[string]plan.Claim{orders.Vhost: f.claim}
	return plan.Facts{Storage: f.storage, Target: &f.target}
}

func (f *fixture) build() plan.Plan {
	return plan.Build(&f.manifest, f.settings, f.facts(), f.progress)
}

func (f *fixture) parse(text string) *definitions.Document {
	f.t.Helper()
	document, err := definitions.Parse([]byte(text))
	if err != nil {
		f.t.Fatal(err)
	}
	return document
}

// managed has the management API show the target, before and after the definitions are written.
func (f *fixture) managed(before, after string) {
	f.target.Definitions = plan.Definitions{Before: f.parse(before).Topology(), After: f.parse(after).Topology(), SeesPermissions: true}
}

func (f *fixture) argument(name, value string) { f.recorded.Arguments[name] = json.RawMessage(value) }

func (f *fixture) stream() {
	f.recorded.QueueType, f.recorded.Protocol = config.Stream, manifest.OverStream
}

// interrupted has an earlier run begin a minute ago, and the queue hold what it confirmed.
func (f *fixture) interrupted(confirmed int64) {
	f.progress.Job.Attempt, f.queue.Depth.Ready = "attempt", confirmed
	f.progress.Queues = map[string]plan.QueueProgress{`queue "shop" "orders"`: {
		Confirmed: confirmed, StartedAt: countedAt.Add(-time.Minute), ViaStreamProtocol: f.recorded.Protocol == manifest.OverStream,
	}}
}

// purged is an interrupted restore whose messages are gone.
func (f *fixture) purged() {
	f.interrupted(4)
	f.queue.Depth.Ready = 0
}

func (f *fixture) finished() {
	f.interrupted(10)
	f.progress.Job.Finished = true
}

func (f *fixture) replay(exchange plan.Exchange) {
	f.settings.PublishMode, f.vhost.Exchanges = config.PublishReplay, map[string]plan.Exchange{"events": exchange}
}
