package backup_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// limitedToTwenty gives 3.13 the limit that is the default from 4.0.
func limitedToTwenty(t *testing.T, b *testbed.Broker) *fixture {
	t.Helper()
	f := newFixture(t, b)
	f.Declare(t, "q", testbed.Quorum, nil)
	if strings.HasPrefix(b.Version, "3.") {
		f.Policy(t, "limit", "^q$", map[string]any{"delivery-limit": 20})
	}
	return f
}

// completeRuns backs up so many times, and returns how many were complete. No run takes the queue "q" for unchanged.
func (f *fixture) completeRuns(t *testing.T, runs int, between func()) (complete int, last *manifest.Manifest) {
	t.Helper()
	for range runs {
		if last = f.backUp(t); last.Status == manifest.Complete {
			complete++
		}
		f.removeToken(t)
		if between != nil {
			between()
		}
	}
	return complete, last
}

// wantDeliveryCount drains the queue, which must be in order, and whose highest delivery count must be most.
func (f *fixture) wantDeliveryCount(t *testing.T, depth int, most int64) {
	t.Helper()
	deliveries := f.Drain(t, "q", depth)
	wantSequence(t, "the source", testbed.Numbers(deliveries), sequence(depth))
	counter := "x-delivery-count"
	if f.Broker.AtLeast(4, 3) && !f.Broker.ClusterAtLeast(4, 3) {
		counter = "x-acquired-count" // A 4.3 node gives the older state machine's count under this name.
	}
	var highest int64
	for _, d := range deliveries {
		count, _ := d.Headers[counter].(int64)
		highest = max(highest, count)
	}
	if highest != most {
		t.Errorf("the highest delivery count is %d, want %d", highest, most)
	}
}

// wantHalfUsed checks a queue with a limit of 20 after so many runs. Where a
// return is free, every one was complete and none counted.
func (f *fixture) wantHalfUsed(t *testing.T, complete, runs, depth int) {
	t.Helper()
	wantComplete, wantCount := 10, int64(10)
	if returnsAreFree(f.Broker) {
		wantComplete, wantCount = runs, 0
	}
	if complete != wantComplete {
		t.Errorf("%d backups were complete, want %d", complete, wantComplete)
	}
	f.wantDeliveryCount(t, depth, wantCount)
}

func returnsAreFree(b *testbed.Broker) bool { return b.ClusterAtLeast(4, 3) }

func TestFiftyBackupsLeaveHalfTheDeliveryLimit(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := limitedToTwenty(t, b)
		f.Fill(t, "q", 50)
		if notes := strings.Join(f.plan(t).Notes, "\n"); strings.Contains(notes, "may be parked") == returnsAreFree(b) {
			t.Errorf("the notes of the first dry run are %q", notes)
		}

		complete, last := f.completeRuns(t, 50, nil)

		f.wantHalfUsed(t, complete, 50, 50)
		if !returnsAreFree(b) {
			wantShort(t, last, "q", reason.LimitHalfUsed)
			wantUnread(t, last, "q", "returned 10 times", "limit of 20", "rabbitmqctl set_policy")
			wantWords(t, f.log.String(), "left unread after 8 more", "left unread the next time")
		}
	})
}

var printedPolicy = regexp.MustCompile(`--vhost='(.*)' --apply-to (\S+) --priority (\d+) '(.*)' '(.*)' '(.*)'$`)

func TestThePrintedPolicyMakesBackupsCompleteAgain(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := newFixture(t, b)
		f.Declare(t, "q", testbed.Quorum, nil)
		f.Policy(t, "house-rules", ".*", map[string]any{"delivery-limit": 1, "max-length": 1000})
		f.Fill(t, "q", 20)
		_, last := f.completeRuns(t, 3, nil)
		words := printedPolicy.FindStringSubmatch(entryOf(t, last, "q").Reason)
		if words == nil {
			t.Fatalf("no policy in %q", entryOf(t, last, "q").Reason)
		}
		wantWords(t, words[6], `"max-length":1000`)
		priority, err := strconv.Atoi(words[3])
		must(t, err)

		b.API(t, http.MethodPut, testbed.Path("policies", words[1], words[4]), map[string]any{
			"apply-to": words[2], "priority": priority, "pattern": words[5], "definition": json.RawMessage(words[6]),
		}, nil)

		if complete, _ := f.completeRuns(t, 22, nil); complete != 22 {
			t.Errorf("%d of 22 backups were complete", complete)
		}
		f.DrainInOrder(t, "q", 20)
	})
}

func TestGrowthNeverEndsARefusalAndConsumingDoes(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := limitedToTwenty(t, b)
		depth := 0
		grow := func() {
			f.Publish(t, "", "q", 3, testbed.Numbered(depth, 0))
			depth += 3
		}
		grow()
		complete, _ := f.completeRuns(t, 25, grow)
		f.wantHalfUsed(t, complete, 25, depth)

		f.Fill(t, "q", 5)
		if complete, _ := f.completeRuns(t, 5, nil); complete != 5 {
			t.Errorf("with the returned messages gone, %d of 5 backups were complete", complete)
		}
	})
}

func TestSmallLimitsFromEverySource(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		for limit, wantComplete := range map[int]int{0: 0, 1: 0, 5: 2} {
			for source, remedy := range map[string]string{"argument": "x-delivery-limit argument", "policy": "set_policy", "operator": "operator policy"} {
				t.Run(fmt.Sprint(source, limit), func(t *testing.T) {
					t.Parallel()
					f := newFixture(t, b)
					var args amqp.Table
					switch source {
					case "argument":
						args = amqp.Table{"x-delivery-limit": limit}
					case "policy":
						f.Policy(t, "p", "^q$", map[string]any{"delivery-limit": limit})
					default:
						f.OperatorPolicy(t, "p", "^q$", map[string]any{"delivery-limit": limit})
					}
					f.Declare(t, "q", testbed.Quorum, args)
					f.Fill(t, "q", 10)

					complete, last := f.completeRuns(t, limit+2, nil)

					want, count := wantComplete, wantComplete
					if returnsAreFree(b) && want > 0 {
						want, count = limit+2, 0
					} else {
						wantUnread(t, last, "q", remedy)
					}
					if complete != want {
						t.Errorf("%d backups were complete, want %d", complete, want)
					}
					f.wantDeliveryCount(t, 10, int64(count))
				})
			}
		}
	})
}

func TestMinusOneIsNoLimitOnlyFromVersionFour(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := newFixture(t, b)
		f.Declare(t, "q", testbed.Quorum, amqp.Table{"x-delivery-limit": -1})
		f.Fill(t, "q", 10)
		if m := f.backUp(t); strings.HasPrefix(b.Version, "3.") {
			wantUnread(t, m, "q", "literally")
		} else {
			f.wantCaptured(t, m, "q", 10)
		}
		f.DrainInOrder(t, "q", 10)
	})
}

func TestOneMessageThatTheApplicationRetriesCausesNoRefusal(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := limitedToTwenty(t, b)
		for round := range 12 {
			f.Fill(t, "q", 4)
			f.useDeliveries(t, "q", 4, 11+round%5, func(number int) bool { return number == 3 })
			f.wantCaptured(t, f.backUp(t), "q", 4)
			f.Drain(t, "q", 4)
		}
	})
}
