package queue

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
)

const (
	mib         = 1 << 20
	fixedBudget = 256 * mib
	// A node with this limit has 900 MiB for use.
	nodeLimit = 1000 * mib
)

var errNoTag = &management.StatusError{Code: http.StatusUnauthorized}

// modelNode reports whatever a test has last set.
type modelNode struct {
	mu                sync.Mutex
	used              int64
	failure           error
	alarm, metricsOff bool
}

func (n *modelNode) change(apply func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	apply()
}

func (n *modelNode) Memory(context.Context) (nodes []management.NodeMemory, err error) {
	n.change(func() { nodes, err = []management.NodeMemory{{Node: "n", Used: n.used, Limit: nodeLimit}}, n.failure })
	return nodes, err
}

func (n *modelNode) MemoryAlarm(context.Context) (alarm bool, _ error) {
	n.change(func() { alarm = n.alarm })
	return alarm, nil
}

func (n *modelNode) MetricsAreOff(context.Context) (bool, error) { return n.metricsOff, nil }

func reserve(t *testing.T, b *memoryBudget, cost int64) (*reservation, error) {
	t.Helper()
	return b.reserve(t.Context(), 1, cost, func() {})
}

func TestTheBudgetAdmitsOrRefusesOneRead(t *testing.T) {
	t.Parallel()
	const soon = 3 * time.Second
	figuresArrive := func(n *modelNode) { n.failure = nil }
	for name, c := range map[string]struct {
		node *modelNode
		// soon changes the node a moment after the read has asked.
		soon    func(*modelNode)
		cost    int64
		refusal string
		waits   bool
	}{
		"fits":               {node: &modelNode{used: 100 * mib}, cost: 790 * mib},
		"past the limit":     {node: &modelNode{}, cost: 950 * mib, refusal: "to spare"},
		"never freed":        {node: &modelNode{used: 800 * mib}, cost: 200 * mib, refusal: "100 MiB to spare", waits: true},
		"freed":              {node: &modelNode{used: 800 * mib}, soon: func(n *modelNode) { n.used = 0 }, cost: 200 * mib, waits: true},
		"tiny on full node":  {node: &modelNode{used: 990 * mib}, cost: mib / 2},
		"no tag":             {node: &modelNode{failure: errNoTag}, cost: fixedBudget},
		"no tag, too deep":   {node: &modelNode{failure: errNoTag}, cost: fixedBudget + 1, refusal: "max_held_bytes"},
		"no tag, in alarm":   {node: &modelNode{failure: errNoTag, alarm: true}, cost: 9 * mib, refusal: "alarm is in force", waits: true},
		"no metrics":         {node: &modelNode{failure: management.ErrNoMemoryFigures, metricsOff: true}, cost: fixedBudget},
		"just started":       {node: &modelNode{failure: management.ErrNoMemoryFigures}, cost: 9 * mib},
		"just started, deep": {node: &modelNode{failure: management.ErrNoMemoryFigures}, soon: figuresArrive, cost: 700 * mib, waits: true},
		"just started, full": {
			node: &modelNode{failure: management.ErrNoMemoryFigures, used: 800 * mib}, soon: figuresArrive,
			cost: 200 * mib, refusal: "to spare", waits: true,
		},
		"figures never come": {node: &modelNode{failure: management.ErrNoMemoryFigures}, cost: 200 * mib, waits: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				if c.soon != nil {
					time.AfterFunc(soon, func() { c.node.change(func() { c.soon(c.node) }) })
				}
				start := time.Now()
				_, err := reserve(t, newMemoryBudget(c.node, fixedBudget, 1), c.cost)
				if (err == nil) != (c.refusal == "") || !strings.Contains(fmt.Sprint(err), c.refusal) || (time.Since(start) > 0) != c.waits {
					t.Errorf("after %v, got %v", time.Since(start), err)
				}
			})
		})
	}
}

func TestAMeasurementThatFailsDoesNotWidenTheBudget(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		node := &modelNode{used: 850 * mib}
		b := newMemoryBudget(node, fixedBudget, 1)
		if _, err := b.headroomFor(t.Context(), mib); err != nil {
			t.Fatal(err)
		}
		node.failure = errors.New("timeout")
		if _, err := reserve(t, b, 100*mib); err == nil {
			t.Error("100 MiB were granted where 50 had been free")
		}
	})
}

func TestReadsThatFitOneAtATimeAreAllAdmittedAndNeverOverfill(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		node, room := &modelNode{used: 600 * mib}, int64(299*mib)
		if rapid.Bool().Draw(t, "blind") {
			node.failure, room = errNoTag, fixedBudget
		}
		costs := rapid.SliceOfN(rapid.OneOf(rapid.Just(room), rapid.Int64Range(2*mib, room)), 1, 5).Draw(t, "costs")
		lingers := time.Duration(rapid.IntRange(0, 10).Draw(t, "seconds")) * time.Second
		rapid.SyncTest(t, func(t *rapid.T) {
			b := newMemoryBudget(node, fixedBudget, 1)
			var reads sync.WaitGroup
			var most int64
			errs := make([]error, len(costs))
			for i, cost := range costs {
				reads.Go(func() {
					var r *reservation
					if r, errs[i] = b.reserve(context.Background(), 1, cost, func() {}); r == nil {
						return
					}
					time.Sleep(time.Second)
					node.change(func() { node.used += cost; most = max(most, node.used) })
					r.release()
					if node.failure == nil {
						time.Sleep(lingers)
					}
					node.change(func() { node.used -= cost })
				})
			}
			reads.Wait()
			if err := errors.Join(errs...); err != nil || most > 900*mib {
				t.Fatalf("the node reached %d MiB; %v", most/mib, err)
			}
		})
	})
}

func TestALargeReadIsToldToReleaseWhenTheNodeNearsItsAlarm(t *testing.T) {
	t.Parallel()
	for _, failure := range []error{nil, errNoTag} {
		synctest.Test(t, func(t *testing.T) {
			node := &modelNode{failure: failure}
			r, err := reserve(t, newMemoryBudget(node, fixedBudget, 1), 200*mib)
			if err != nil {
				t.Fatal(err)
			}
			guard, start := newHoldGuard(t.Context(), r.budget.gauge), time.Now()
			guard.watch(safety.Facts{}, r)
			time.AfterFunc(time.Minute, func() { node.change(func() { node.used, node.alarm = 910*mib, failure != nil }) })
			<-guard.abandoned.Done()
			if late := time.Since(start) - time.Minute; late < 0 || late > memoryPoll {
				t.Errorf("told %v after the node filled", late)
			}
		})
	}
}

func TestShardsTogetherReserveNoMoreThanTheNodeHasFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const shards, free = 8, 800 * mib
		b := newMemoryBudget(&modelNode{used: 100 * mib}, fixedBudget, shards)
		if _, err := reserve(t, b, free/shards+mib); err == nil || !strings.Contains(err.Error(), "each of the 8 shards may use 100 MiB") {
			t.Errorf("a read beyond the shard's share got %v", err)
		}
		if _, err := reserve(t, b, free/shards); err != nil {
			t.Errorf("a read of the shard's share got %v", err)
		}
	})
}
