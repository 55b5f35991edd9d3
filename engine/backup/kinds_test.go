package backup_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestAnAutoDeleteQueueSurvives(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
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
	everyQueueType(t, func(t *testing.T, f *fixture, queueType string) {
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
	everyQueueType(t, func(t *testing.T, f *fixture, queueType string) {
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
	everyQueueType(t, func(t *testing.T, f *fixture, queueType string) {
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
			// When these have expired in turn, the lease has run out, and a queue of this type has checked its own.
			for _, controlType := range []string{testbed.Classic, queueType} {
				f.Declare(t, "control-"+controlType, controlType, amqp.Table{"x-expires": lease.Milliseconds()})
				testbed.Eventually(t, func() error {
					if f.Broker.Call(t.Context(), http.MethodGet, testbed.Path("queues", f.Name, "control-"+controlType), nil, nil) == nil {
						return errors.New("the control queue has not expired")
					}
					return nil
				})
			}
			f.Policy(t, "lease", "^q$", map[string]any{"expires": time.Hour.Milliseconds()})
		})
		m := f.backUp(t)
		f.DrainInOrder(t, "q", 20)
		f.wantCaptured(t, m, "q", 20)
	})
}

func TestADeepQueueReadWithGetIsBackAtOnce(t *testing.T) {
	t.Parallel()
	const depth = 30_000
	f := newFixture(t, testbed.Source(t))
	_, err := f.Channel(t).QueueDeclare("q", true, true, false, false, nil)
	must(t, err)
	f.Fill(t, "q", depth)
	f.job.Backup.RequeueStrategy = config.RequeueNack

	f.wantCaptured(t, f.backUp(t), "q", depth)

	wantWords(t, f.log.String(), "overriding requeue_strategy", "closing the channel")
	f.WaitDepth(t, "q", depth)
}

func TestQueuesOfAnyNameAreCaptured(t *testing.T) {
	t.Parallel()
	names := []string{".", "..", "a/b?c#d%2F e+f", "ü\t'\"\\", strings.Repeat("n", 200)}
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		for _, name := range names {
			f.Declare(t, name, queueType, nil)
			f.Fill(t, name, 101) // Deep enough for its metrics to be asked for.
		}
		m := f.backUp(t)
		for _, name := range names {
			f.wantCaptured(t, m, name, 101)
		}
	})
}

func TestAQueueThatAMQPCannotNameIsNotTakenForDeleted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	// Only an import can make these.
	for _, name := range []string{strings.Repeat("n", 300), "line\nbreak"} {
		f.Broker.API(t, http.MethodPost, testbed.Path("definitions", f.Name), map[string]any{
			"queues": []any{map[string]any{"name": name, "durable": true, "auto_delete": false, "arguments": map[string]any{}}},
		}, nil)
		wantUnread(t, f.backUp(t), name, "cannot name")
	}
}
