package backup_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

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
		"close bytes":    {args: amqp.Table{"x-max-length-bytes": 25_000}, refusal: "max-length-bytes of 25000"},
	}
	everyQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		for name, c := range cases {
			f.Declare(t, name, queueType, c.args)
			f.Publish(t, "", name, 20, testbed.Numbered(0, 1000))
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

// expiring makes messages that expire so many milliseconds after they are published.
func expiring(millis string, size int) func(int) amqp.Publishing {
	return func(i int) amqp.Publishing { return amqp.Publishing{Body: testbed.Body(i, size), Expiration: millis} }
}

func TestMessagesThatWouldExpireWhileHiddenAreReleasedInTime(t *testing.T) {
	t.Parallel()
	const depth = 4000
	everyQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		f.Declare(t, "q", queueType, nil)
		app := f.attach(t, "q", false)
		f.Publish(t, "", "q", depth, expiring("19000", 4000))

		m := f.backUp(t)

		wantShort(t, m, "q", reason.MessageTTL)
		if queueType == testbed.Quorum && m.TotalMessages > 1 {
			t.Errorf("%d messages were taken, where the first showed the expiration", m.TotalMessages)
		}
		must(t, app.channel.Close())
		f.WaitDepth(t, "q", depth)
	})
}

func TestAHoldThatOutlastsItsEstimateEndsLongBeforeMessagesExpire(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.Declare(t, "q", testbed.Quorum, nil)
	f.attach(t, "q", false)
	f.Publish(t, "", "q", 2000, expiring("12000", 20_000))
	// Each window now takes most of a second, and the hold may take 1.2.
	network := proxy.New(t, f.Broker.AMQPPort)
	f.job.Source.AMQPURL = config.Secret(f.URLVia(network.Port()))
	f.whileHeld(func() { network.Delay(200 * time.Millisecond) })

	wantShort(t, f.backUp(t), "q", reason.MessageTTL)
}
