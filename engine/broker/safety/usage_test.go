package safety

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// modelQueue is a quorum queue and its ledger.
type modelQueue struct {
	version broker.Version
	limit   int64
	lifted  bool
	// returns is each message's delivery count, from the head.
	returns []int64
	acks    int64
	ledger  Usage
}

func (q *modelQueue) publish(n int) { q.returns = append(q.returns, make([]int64, n)...) }

func (q *modelQueue) consume(n int) {
	q.returns = q.returns[n:]
	q.acks += int64(n)
}

// backUp is cut off after cutAt messages, unless that is negative. It reports whether the queue was read.
func (q *modelQueue) backUp(metrics bool, cutAt int) bool {
	depth := int64(len(q.returns))
	f := Facts{
		Version: q.version, MachineVersion: 7, State: broker.QueueState{Ready: depth},
		Queue: Queue{Queue: broker.Queue{Type: config.Quorum, Limited: !q.lifted, DeliveryLimit: q.limit}},
	}
	if q.version == fourThree {
		f.MachineVersion = FreeNackMachine
	}
	turnover := Turnover{Acks: UnknownAcks}
	if metrics {
		turnover.Acks = q.acks
	}
	f.Usage = q.ledger.Updated(f, turnover)
	if q.ledger = f.Usage; depth == 0 || Decide(f).Refusal != nil {
		return depth == 0
	}
	if q.ledger = f.Attempted(turnover); cutAt >= 0 {
		q.giveBack(cutAt)
		return true
	}
	seen := f.NewCounts()
	for _, returns := range q.returns {
		seen.Add(returns)
	}
	if q.ledger = f.Observed(seen, turnover); !f.returnIsFree() {
		q.giveBack(len(q.returns))
	}
	return true
}

// giveBack returns the first n messages, which go behind earlier returns.
func (q *modelQueue) giveBack(n int) {
	taken, rest := slices.Clone(q.returns[:n]), q.returns[n:]
	for i := range taken {
		taken[i]++
	}
	fresh := slices.Index(rest, 0)
	if fresh < 0 {
		fresh = len(rest)
	}
	q.returns = slices.Concat(rest[:fresh], taken, rest[fresh:])
}

var (
	fourTwo   = broker.Version{Major: 4, Minor: 2}
	fourThree = broker.Version{Major: 4, Minor: 3}
)

func TestNoHistoryUsesMoreThanHalfOfADeliveryLimit(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		q := modelQueue{
			version: rapid.SampledFrom([]broker.Version{fourTwo, fourThree}).Draw(t, "version"),
			limit:   rapid.Int64Range(0, 9).Draw(t, "limit"),
			acks:    rapid.Int64Range(0, 50).Draw(t, "earlier acks"),
		}
		some := func(t *rapid.T) int { return rapid.IntRange(0, len(q.returns)).Draw(t, "messages") }
		metrics := func(t *rapid.T) bool { return rapid.Bool().Draw(t, "metrics") }
		t.Repeat(map[string]func(*rapid.T){
			"publish": func(t *rapid.T) { q.publish(rapid.IntRange(1, 4).Draw(t, "messages")) },
			"consume": func(t *rapid.T) { q.consume(some(t)) },
			"back up": func(t *rapid.T) { q.backUp(metrics(t), -1) },
			"cut off": func(t *rapid.T) { q.backUp(metrics(t), some(t)) },
			"": func(t *rapid.T) {
				if slices.ContainsFunc(q.returns, func(returns int64) bool { return returns > q.limit/2 }) {
					t.Fatalf("got %+v", q)
				}
			},
		})

		q.consume(len(q.returns))
		if q.backUp(false, -1); q.ledger != (Usage{Free: q.ledger.Free}) {
			t.Fatalf("an empty queue still has a usage: %+v", q.ledger)
		}
	})
}

func TestReturnsWithoutALimitCountAgainstOneThatIsSetLater(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		q := modelQueue{version: rapid.SampledFrom([]broker.Version{fourTwo, fourThree}).Draw(t, "version"), lifted: true}
		q.publish(3)
		for range rapid.IntRange(0, 25).Draw(t, "backups") {
			if !q.backUp(true, -1) {
				t.Fatalf("a queue with no limit was refused: %+v", q)
			}
		}
		before := slices.Max(q.returns)
		q.lifted, q.limit = false, rapid.Int64Range(2, 20).Draw(t, "limit")
		for range 25 {
			q.backUp(true, len(q.returns))
		}
		if after := slices.Max(q.returns); after > max(before, q.limit) {
			t.Fatalf("reads that were cut off took a count from %d to %d, past the limit of %d", before, after, q.limit)
		}
	})
}

func TestAQueueThatTurnsOverBetweenBackupsIsNeverRefused(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		// Without metrics nothing shows the turnover but a read, so there must be room for a second.
		metrics, leastLimit := rapid.Bool().Draw(t, "metrics"), map[bool]int64{true: 2, false: 4}
		q := modelQueue{version: fourTwo, limit: rapid.Int64Range(leastLimit[metrics], 20).Draw(t, "limit")}
		for run := range 30 {
			q.publish(rapid.IntRange(1, 9).Draw(t, "depth"))
			if !q.backUp(metrics, -1) {
				t.Fatalf("run %d was refused: %+v", run, q)
			}
			q.consume(len(q.returns))
		}
	})
}

func TestARefusalEndsWithAHigherLimitOrAVersionWhereReturnsAreFree(t *testing.T) {
	t.Parallel()
	q := modelQueue{version: fourTwo, limit: 20}
	q.publish(5)
	wantReads := func(when string, want int) {
		got := 0
		for range 50 {
			if q.backUp(true, -1) {
				got++
			}
		}
		if got != want {
			t.Errorf("%s, %d of 50 backups read the queue, want %d", when, got, want)
		}
	}
	wantReads("at first", 10)
	q.limit = 30
	wantReads("with a higher limit", 5)
	q.version = fourThree
	wantReads("on 4.3", 50)
}
