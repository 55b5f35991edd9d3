package provider_test

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/google/go-cmp/cmp"
	amqp "github.com/rabbitmq/amqp091-go"
	streamcodec "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/amqp"
	official "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/s3bed"
)

const (
	estateNights = 30
	// keptNights is the keep rule. The nights all fall on one real day, so no rule of the calendar could tell them apart.
	keptNights = 5
	// newShortfallNight is when a queue appears that no backup can read, and that nobody has accepted.
	newShortfallNight = 20
)

// A workload is one application's use of the broker. To extend the estate, add one to estateWorkloads.
type workload struct {
	// accepted names the queues that the operator knows no backup can always read.
	accepted []string
	// eachDay, if set, is what the application does before the backup of each night, from 1 on.
	eachDay func(night int)
	// check looks at the source, and at the vhost that the last backup was restored to.
	check func(restored *testbed.VHost)
}

// estateWorkloads each get a vhost of their own.
var estateWorkloads = []func(*testing.T, *testbed.VHost) workload{
	parkedDeadLetters, growingDeadLetters, priorityQueue, singleActiveConsumer, workersThatHoldMessages, superStreamWithConsumers,
}

// declareDeadLetters declares a quorum queue, and returns a way to dead-letter numbered messages into it.
func declareDeadLetters(t *testing.T, v *testbed.VHost, name string) (deadLetter func(first, count int)) {
	t.Helper()
	v.Declare(t, name, testbed.Quorum, nil)
	v.Declare(t, "expiring", testbed.Classic, amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": name})
	return func(first, count int) {
		v.Publish(t, "", "expiring", count, testbed.Numbered(first, 0))
		v.WaitDepth(t, name, first+count)
	}
}

// parkedDeadLetters has a queue that never changes, so only the first night may read it.
func parkedDeadLetters(t *testing.T, v *testbed.VHost) workload {
	t.Helper()
	const depth = 50
	declareDeadLetters(t, v, "parked")(0, depth)
	return workload{check: func(restored *testbed.VHost) {
		restored.DrainInOrder(t, "parked", depth)
		for i, d := range v.Drain(t, "parked", depth) {
			// The broker counts each return in one of these headers, by its version.
			deliveries, _ := d.Headers["x-delivery-count"].(int64)
			acquisitions, _ := d.Headers["x-acquired-count"].(int64)
			if reads := max(deliveries, acquisitions); reads != 1 || testbed.Number(d.Body) != i {
				t.Fatalf("parked message %d is at place %d, and was read %d times, want once", testbed.Number(d.Body), i, reads)
			}
		}
	}}
}

// growingDeadLetters has a queue that backups stop reading before 4.3, at half of its delivery limit.
func growingDeadLetters(t *testing.T, v *testbed.VHost) workload {
	t.Helper()
	const perDay = 3
	deadLetter := declareDeadLetters(t, v, "growing")
	return workload{
		accepted: []string{"grow*"},
		eachDay:  func(night int) { deadLetter((night-1)*perDay, perDay) },
		check: func(restored *testbed.VHost) {
			v.DrainInOrder(t, "growing", estateNights*perDay)
			if lastWholeNight(v.Broker) == estateNights {
				restored.DrainInOrder(t, "growing", estateNights*perDay)
			} else {
				restored.WaitDepth(t, "growing", 0)
			}
		},
	}
}

// lastWholeNight is the last night that can read the growing queue. The default delivery limit is 20.
func lastWholeNight(b *testbed.Broker) int {
	if b.ClusterAtLeast(4, 3) {
		return estateNights
	}
	return 10
}

func priorityQueue(t *testing.T, v *testbed.VHost) workload {
	t.Helper()
	v.Declare(t, "jobs", testbed.Classic, amqp.Table{"x-max-priority": 2})
	v.Publish(t, "", "jobs", 6, func(i int) amqp.Publishing {
		return amqp.Publishing{Body: testbed.Body(i, 0), Priority: uint8(i % 3)}
	})
	return workload{check: func(restored *testbed.VHost) {
		for _, vhost := range []*testbed.VHost{v, restored} {
			wantEqual(t, "the priority queue", []int{2, 5, 1, 4, 0, 3}, testbed.Numbers(vhost.Drain(t, "jobs", 6)))
		}
	}}
}

func singleActiveConsumer(t *testing.T, v *testbed.VHost) workload {
	t.Helper()
	v.Declare(t, "ledger", testbed.Quorum, amqp.Table{"x-single-active-consumer": true})
	v.Fill(t, "ledger", 20)
	v.Hold(t, "ledger", 1)
	return workload{accepted: []string{"ledger"}, check: func(restored *testbed.VHost) {
		v.WaitDepth(t, "ledger", 19)
		restored.WaitDepth(t, "ledger", 0)
	}}
}

// workersThatHoldMessages uses a classic queue. A quorum queue with consumers would
// make each night wait five seconds for the broker's metrics.
func workersThatHoldMessages(t *testing.T, v *testbed.VHost) workload {
	t.Helper()
	v.Declare(t, "tasks", testbed.Classic, nil)
	v.Fill(t, "tasks", 7)
	v.Hold(t, "tasks", 2)
	v.Hold(t, "tasks", 2)
	return workload{check: func(restored *testbed.VHost) {
		for _, vhost := range []*testbed.VHost{v, restored} {
			wantEqual(t, "the messages that no worker holds", []int{4, 5, 6}, testbed.Numbers(vhost.Drain(t, "tasks", 3)))
		}
	}}
}

func superStreamWithConsumers(t *testing.T, v *testbed.VHost) workload {
	t.Helper()
	const consumer, perDay = "billing", 2
	regions := []string{"east", "west"}
	env := streamtest.Environment(t, v)
	t.Cleanup(func() { _ = env.Close() })
	if err := env.DeclareSuperStream("events", official.NewBindingsOptions(regions)); err != nil {
		t.Fatal(err)
	}
	options := official.NewSuperStreamConsumerOptions().SetConsumerName(consumer).SetOffset(official.OffsetSpecification{}.First())
	if _, err := env.NewSuperStreamConsumer("events", func(official.ConsumerContext, *streamcodec.Message) {}, options); err != nil {
		t.Fatal(err)
	}
	partition := func(v *testbed.VHost, region string) streamtest.Stream {
		return streamtest.Stream{VHost: v, Name: "events-" + region}
	}
	return workload{
		eachDay: func(night int) {
			for _, region := range regions {
				v.Publish(t, "events", region, perDay, testbed.Numbered((night-1)*perDay, 0))
				if night == estateNights {
					partition(v, region).StoreOffset(t, consumer, 41)
				}
			}
		},
		check: func(restored *testbed.VHost) {
			for _, region := range regions {
				var entries [][]byte
				for _, entry := range partition(v, region).Read(t) {
					entries = append(entries, entry.Bytes)
				}
				wantEqual(t, "the number of events", estateNights*perDay, len(entries))
				partition(restored, region).MustHold(t, entries)
				wantEqual(t, "the stored offsets", map[string]int64{consumer: 41}, partition(restored, region).Status(t, consumer).Consumers)
			}
		},
	}
}

func wantEqual[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// An estate is the workloads on one broker, and the shipped nightly runbook, which backs them up to MinIO with encryption.
type estate struct {
	t        *testing.T
	runbook  *site
	bucket   string
	key      *age.HybridIdentity
	vhosts   []*testbed.VHost
	loads    []workload
	accepted []string
}

func newEstate(t *testing.T) *estate {
	t.Helper()
	e := &estate{t: t, runbook: newBareSite(t, terraform, ""), bucket: s3bed.Bucket(t)}
	for _, start := range estateWorkloads {
		v := testbed.Source(t).VHost(t)
		load := start(t, v)
		e.vhosts, e.loads, e.accepted = append(e.vhosts, v), append(e.loads, load), append(e.accepted, load.accepted...)
	}
	var err error
	e.key, err = age.GenerateHybridIdentity()
	e.runbook.must(err)
	e.runbook.useRunbook("nightly-backup")
	e.runbook.useS3(testbed.MinIO(t).URL(), e.bucket)
	e.runbook.connect("SOURCE", e.vhosts[0])
	e.runbook.set("SOURCE_STREAM_PORT", fmt.Sprint(testbed.Source(t).StreamPort))
	e.runbook.set("ENCRYPTION_RECIPIENTS", e.key.Recipient().String())
	return e
}

func dateOf(night int) string { return fmt.Sprintf("2027-01-%02d", night) }

func backupOf(night int) string { return "nightly-" + dateOf(night) }

func (e *estate) backUp(night int) run {
	e.setVariables(night)
	return e.runbook.apply()
}

// backUpQuietly checks all that a good night prints.
func (e *estate) backUpQuietly(night int) {
	e.t.Helper()
	e.setVariables(night)
	before := e.stored()
	log := e.runbook.MustRun(e.t, "apply", "-auto-approve", "-no-color")
	if night == 1 { // Terraform prints a new resource's arguments too, with a line for each vhost.
		wantShorter(e.t, log, 60)
	} else {
		wantShorter(e.t, log, 50)
	}
	for _, alarming := range []string{"Warning", "Destroying", "replaced", "segment"} {
		if strings.Contains(log, alarming) {
			e.t.Errorf("a good night's log has %q:\n%s", alarming, log)
		}
	}
	_, outputs, _ := strings.Cut(log, "Apply complete!")
	wantParts(e.t, outputs, fmt.Sprintf("Stored backup %q (partial)", backupOf(night)), `accepts: `, `"ledger"`)
	after := e.stored()
	for _, id := range before {
		if said := strings.Contains(outputs, fmt.Sprintf("Deleted expired backup %q", id)); said == slices.Contains(after, id) {
			e.t.Errorf("storage has %q, and the log says:\n%s", after, outputs)
		}
	}
}

func wantShorter(t *testing.T, text string, lines int) {
	t.Helper()
	if got := strings.Count(text, "\n"); got >= lines {
		t.Errorf("%d lines, want under %d:\n%s", got, lines, text)
	}
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func (e *estate) setVariables(night int) {
	var vhosts []string
	for _, v := range e.vhosts {
		vhosts = append(vhosts, v.Name)
	}
	variables, err := json.Marshal(map[string]any{
		"date": dateOf(night), "vhosts": vhosts, "allow_partial_queues": e.accepted, "keep": map[string]int{"last": keptNights},
	})
	e.runbook.must(err)
	e.runbook.must(e.runbook.Write("terraform.tfvars.json", string(variables)))
}

// stored lists the finished backups as MinIO has them, oldest first.
func (e *estate) stored() (ids []string) {
	e.t.Helper()
	listing, err := s3bed.Client(testbed.MinIO(e.t)).ListObjectsV2(e.t.Context(), &s3.ListObjectsV2Input{Bucket: &e.bucket})
	e.runbook.must(err)
	for _, object := range listing.Contents {
		if folder, name := path.Split(*object.Key); name == "manifest.json" {
			ids = append(ids, path.Clean(folder))
		}
	}
	return ids
}

// wantKept checks that storage has the last nights, and the last whole copy of the growing queue.
func (e *estate) wantKept(tonight int) {
	e.t.Helper()
	var want []string
	for night := 1; night <= tonight; night++ {
		if night > tonight-keptNights || night == lastWholeNight(testbed.Source(e.t)) {
			want = append(want, backupOf(night))
		}
	}
	wantEqual(e.t, "the backups after "+dateOf(tonight), want, e.stored())
}

// failUntilAccepted adds a queue that cannot be read. That must fail the night, and prune nothing.
func (e *estate) failUntilAccepted(night int) {
	e.t.Helper()
	e.vhosts[0].Declare(e.t, "fragile", testbed.Quorum, amqp.Table{"x-delivery-limit": 1})
	e.vhosts[0].Fill(e.t, "fragile", 1)
	before := e.stored()
	e.backUp(night).warns("the apply will fail").fails("The backup is partial", `"fragile"`, "allow_partial_queues")
	wantEqual(e.t, "the backups after a refused night", append(before, backupOf(night)), e.stored())
	e.accepted = append(e.accepted, "fragile")
	e.backUp(night).succeeds().warns("Backup adopted")
}

// wantIncremental checks that the last backup refers to the streams of earlier nights.
func (e *estate) wantIncremental() {
	e.t.Helper()
	e.runbook.must(e.runbook.Write("check.tf", block(`data "rabbitmqbackup_manifest" "last"`)))
	e.backUp(estateNights).plans()
	if referred := string(e.runbook.attributes("data.rabbitmqbackup_manifest.last")["referred_bytes"]); referred == "" || referred == "0" {
		e.t.Errorf("the last backup has %q bytes in earlier backups", referred)
	}
}

// restoreLast restores on a machine that has the private key, and nothing of the runbook's.
func (e *estate) restoreLast() (restored []*testbed.VHost) {
	e.t.Helper()
	target := testbed.Target(e.t)
	for _, v := range e.vhosts {
		restored = append(restored, target.ExpectVHost(e.t, v.Name))
	}
	s := newBareSite(e.t, terraformRemote, "")
	s.useS3(testbed.MinIO(e.t).URL(), e.bucket)
	s.connect("TARGET", restored[0])
	s.set("TARGET_STREAM_PORT", fmt.Sprint(target.StreamPort))
	s.set("ENCRYPTION_IDENTITY", e.key.String())
	last := fmt.Sprintf("backup_id = %q", backupOf(estateNights))

	// To accept a queue for a backup is not to accept it for a restore.
	s.configure(restoreBlock(last, "allow_partial = false"))
	s.plan().fails("did not capture queue", `"ledger"`, "allow_partial = true", "with queues.exclude")
	s.configure(restoreBlock(last, "allow_partial = true"))
	s.plan("-out=saved").succeeds().warns("did not capture queue", `"ledger"`)
	shown := s.MustRun(e.t, "show", "-no-color", "saved")
	wantShorter(e.t, shown, 100)
	wantParts(e.t, shown, fmt.Sprintf("%q, PARTIAL, taken 20", backupOf(estateNights)), testbed.Addr(target.AMQPPort), "whose messages the backup LACKS",
		fmt.Sprintf(`"ledger" in vhost %q was NOT READ`, e.vhosts[3].Name), "4 held by consumers", "2 empty queues", `"parked"`)
	s.apply("saved").succeeds()
	wantParts(e.t, s.text(theRestore, "report"), "Restore report", `"parked"`)
	var contents struct{ Queues []struct{ Source string } }
	s.must(json.Unmarshal(s.attributes(theRestore)["plan"], &contents))
	wantEqual(e.t, "the number of queues in the state's plan", 10, len(contents.Queues))
	return restored
}

func TestTheNightlyRunbookLooksAfterAnEstateForAMonth(t *testing.T) {
	t.Parallel()
	e := newEstate(t)
	for night := 1; night <= estateNights; night++ {
		for _, load := range e.loads {
			if load.eachDay != nil {
				load.eachDay(night)
			}
		}
		if night == newShortfallNight {
			e.failUntilAccepted(night)
		} else {
			e.backUpQuietly(night)
		}
		e.wantKept(night)
	}
	e.wantIncremental()
	for i, restored := range e.restoreLast() {
		e.loads[i].check(restored)
	}
}
