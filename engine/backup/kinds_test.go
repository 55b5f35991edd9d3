package backup_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestAnAutoDeleteQueueSurvives(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := newFixture(t, b)
		_, err := f.Channel(t).QueueDeclare("q", true, true, false, false, nil)
		must(t, err)
		f.Fill(t, "q", 700)
		for _, strategy := range []config.RequeueStrategy{config.RequeueCancel, config.RequeueNack} {
			f.job.Backup.RequeueStrategy = strategy
			f.wantCaptured(t, f.backUp(t), "q", 700)
		}
		f.WaitDepth(t, "q", 700)
		wantSequence(t, "the source", f.attach(t, "q", false).receive(t, 700), sequence(700))
	})
}

func singleActive() amqp.Table { return amqp.Table{"x-single-active-consumer": true} }

func TestASingleActiveConsumerQueueWithNoApplicationIsCaptured(t *testing.T) {
	t.Parallel()
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		f.Declare(t, "q", queueType, singleActive())
		f.Fill(t, "q", 3000)
		f.wantCaptured(t, f.backUp(t), "q", 3000)
		f.DrainInOrder(t, "q", 3000)
	})
}

func TestAnApplicationThatArrivesAtASingleActiveConsumerQueueGetsItInOrder(t *testing.T) {
	t.Parallel()
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		f.Declare(t, "q", queueType, singleActive())
		f.Fill(t, "q", 300)
		var app application
		f.whileHeld(func() { app = f.attach(t, "q", false) })

		m := f.backUp(t)

		wantSequence(t, "what the application got", app.receive(t, 300), sequence(300))
		f.wantCaptured(t, m, "q", 300)
	})
}

func TestAQueueThatOneConsumerOwnsIsCapturedWhereThatIsSafe(t *testing.T) {
	t.Parallel()
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		f.Declare(t, "single", queueType, singleActive())
		f.Declare(t, "exclusive", testbed.Classic, nil)
		applications := map[string]application{"single": f.attach(t, "single", false), "exclusive": f.attach(t, "exclusive", true)}
		for name := range applications {
			f.Fill(t, name, 50)
			f.WaitDepth(t, name, 49)
		}

		m := f.backUp(t)

		for name, app := range applications {
			if name == "single" && queueType == testbed.Quorum {
				wantUnread(t, m, name, "single active consumer", "detached")
			} else {
				wantSequence(t, "the backup", f.stored(t, m, name), sequence(50)[1:])
			}
			wantSequence(t, "what the application got", app.receive(t, 50), sequence(50))
		}
	})
}

func TestAPriorityQueueDeliversAsIfThereHadBeenNoBackup(t *testing.T) {
	t.Parallel()
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		var args amqp.Table
		if queueType == testbed.Classic {
			args = amqp.Table{"x-max-priority": 9}
		}
		for _, name := range []string{"q", "control"} {
			f.Declare(t, name, queueType, args)
			f.Publish(t, "", name, 300, func(i int) amqp.Publishing {
				return amqp.Publishing{Body: testbed.Body(i, 0), Priority: uint8(i * 7 % 10)}
			})
		}
		f.job.Source.Queues.Include = []string{"q"}

		m := f.backUp(t)

		control := testbed.Numbers(f.Drain(t, "control", 300))
		wantSequence(t, "the backup", f.stored(t, m, "q"), control)
		wantSequence(t, "the source", testbed.Numbers(f.Drain(t, "q", 300)), control)
	})
}

func TestAnExpiringQueueOutlivesAHoldLongerThanItsLease(t *testing.T) {
	t.Parallel()
	const lease = time.Second
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		f.Declare(t, "q", queueType, nil)
		f.Fill(t, "q", 20)
		// The lease runs only during the hold, so that a slow machine cannot let it lapse.
		f.whileHeld(func() {
			f.Policy(t, "lease", "^q$", map[string]any{"expires": lease.Milliseconds()})
			<-time.After(lease + quorumTick)
			f.Policy(t, "lease", "^q$", map[string]any{"expires": time.Hour.Milliseconds()})
		})
		m := f.backUp(t)
		f.DrainInOrder(t, "q", 20)
		f.wantCaptured(t, m, "q", 20)
	})
}

// quorumTick is how often a quorum queue looks at its lease.
const quorumTick = 5 * time.Second

func TestQueuesThatDiscardAreReadOnlyWhenTheHoldCannotMakeThem(t *testing.T) {
	t.Parallel()
	cases := map[string]struct {
		args    amqp.Table
		refusal string
	}{
		"long ttl":       {args: amqp.Table{"x-message-ttl": 3_600_000}},
		"far limit":      {args: amqp.Table{"x-max-length": 10_000}},
		"reject-publish": {args: amqp.Table{"x-max-length": 20, "x-overflow": "reject-publish"}},
		"close limit":    {args: amqp.Table{"x-max-length": 25}, refusal: "max-length of 25"},
		"close bytes":    {args: amqp.Table{"x-max-length-bytes": 40}, refusal: "max-length-bytes of 40"},
	}
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		for name, c := range cases {
			f.Declare(t, name, queueType, c.args)
			f.Fill(t, name, 20)
		}
		unattended := f.backUp(t)
		applications := map[string]application{}
		for name := range cases {
			f.wantCaptured(t, unattended, name, 20)
			applications[name] = f.attach(t, name, false)
			f.WaitDepth(t, name, 19)
		}

		attended := f.backUp(t)

		for name, c := range cases {
			if c.refusal != "" {
				wantUnread(t, attended, name, c.refusal, "force_queues")
			} else {
				wantSequence(t, name, f.stored(t, attended, name), sequence(20)[1:])
			}
			wantSequence(t, name, applications[name].receive(t, 20), sequence(20))
		}
	})
}

func TestAShortTTLWithAConsumerIsLeftUnreadUnlessForced(t *testing.T) {
	t.Parallel()
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		const depth = 20
		f.Declare(t, "q", queueType, nil)
		f.attach(t, "q", false)
		f.Fill(t, "q", depth)
		// Set afterwards, it counts for the rule but cannot expire these messages.
		f.Policy(t, "ttl", "^q$", map[string]any{"message-ttl": 9000})
		wantUnread(t, f.backUp(t), "q", "expire after 9s")
		f.job.Backup.ForceQueues = []string{"q"}
		wantSequence(t, "the forced backup", f.stored(t, f.backUp(t), "q"), sequence(depth)[1:])
	})
}

func TestAMessagesOwnShortExpirationEndsAClassicReadAtOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.Declare(t, "q", testbed.Classic, nil)
	f.attach(t, "q", false)
	f.Fill(t, "q", 2)
	// Behind a message with no expiration, it stays until it is delivered.
	f.Publish(t, "", "q", 1, func(int) amqp.Publishing { return amqp.Publishing{Expiration: "9900"} })
	wantUnread(t, f.backUp(t), "q", "expire after 9.9s")
}

func TestMessagesWithTheApplicationAreCountedAsUnseen(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.Declare(t, "q", testbed.Classic, nil)
	f.Fill(t, "q", 5)
	f.attach(t, "q", false)
	testbed.Eventually(t, func() error {
		m := f.backUp(t)
		if entry := entryOf(t, m, "q"); entry.UnseenMessages != 1 || !slices.Equal(f.stored(t, m, "q"), sequence(5)[1:]) {
			return fmt.Errorf("%d messages captured and %d unseen, want 4 and 1", entry.MessageCount, entry.UnseenMessages)
		}
		return nil
	})
}
