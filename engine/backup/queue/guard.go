package queue

import (
	"context"
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/message/amqp10"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

var errNearAlarm = reason.BrokerMemory.Because("the broker came near its memory alarm. " +
	"Raise vm_memory_high_watermark, or name the queue in backup.drain to move its messages off the broker")

// holdGuard ends a hold that is about to do harm which no estimate foresaw.
type holdGuard struct {
	// abandoned ends, with a reason as its cause, when the hold must end. An interrupt
	// does not end it, because a quorum queue's read goes on after an interrupt.
	abandoned context.Context
	abandon   context.CancelCauseFunc
	gauge     *gauge
	facts     safety.Facts
	began     time.Time

	// ttl is the shortest seen, and expiry abandons the hold before that is a danger.
	ttl    int64
	expiry *time.Timer

	watching sync.WaitGroup
	watched  bool
	// alarmBefore and alarmed are whether a memory alarm was in force before the hold, and during the hold.
	alarmBefore bool
	alarmed     atomic.Bool
}

func newHoldGuard(ctx context.Context, gauge *gauge) *holdGuard {
	g := &holdGuard{gauge: gauge, began: time.Now(), ttl: math.MaxInt64}
	g.abandoned, g.abandon = context.WithCancelCause(context.WithoutCancel(ctx))
	return g
}

// watch is called before the read, and again if a queue that seemed empty is not.
func (g *holdGuard) watch(facts safety.Facts, room *reservation) {
	g.facts = facts
	if ttl := facts.Queue.TTL; ttl != nil && facts.Starves() {
		g.limitTo(*ttl)
	}
	if room.large {
		g.watchMemory()
	}
}

// noteExpiration applies the TTL rule to a message's own expiration, which nothing shows before it is held.
func (g *holdGuard) noteExpiration(m *message.Message) {
	if !g.facts.Starves() {
		return
	}
	if ttl, set := timeToLive(m); set && ttl < g.ttl {
		g.limitTo(ttl)
	}
}

func timeToLive(m *message.Message) (millis int64, set bool) {
	if m.Kind == message.FromAMQP10 {
		return amqp10.ParseQueued(m.Body).TTL()
	}
	properties, _ := content.Parse(m.Properties)
	text, set := properties.Text(content.Expiration)
	if !set {
		return 0, false
	}
	millis, err := strconv.ParseInt(string(text), 10, 64) // The broker takes no expiration that is not a number.
	return millis, err == nil
}

func (g *holdGuard) limitTo(ttl int64) {
	longest, refusal := g.facts.LongestHold(ttl)
	if g.ttl = ttl; g.expiry != nil {
		g.expiry.Stop()
	}
	abandon := func() { g.abandon(refusal.Reason()) }
	if left := longest - time.Since(g.began); left > 0 {
		g.expiry = time.AfterFunc(left, abandon)
	} else {
		abandon()
	}
}

// watchMemory abandons a large read when a node comes near its alarm all the same:
// the estimate was low, or something else took the room. A forced read goes on.
func (g *holdGuard) watchMemory() {
	g.watched = true
	g.alarmBefore = g.facts.Forced && g.measure(g.abandoned).alarm
	g.watching.Go(func() {
		for wait.For(g.abandoned, memoryPoll) == nil {
			now := g.measure(g.abandoned)
			if now.alarm {
				g.alarmed.Store(true)
			}
			if now.Free < 0 && !g.facts.Forced {
				g.abandon(errNearAlarm)
			}
		}
	})
}

func (g *holdGuard) measure(ctx context.Context) headroom {
	now, _ := g.gauge.read(ctx) // A failed measurement is no sign of danger.
	return now
}

// end stops the guard, and reports whether a memory alarm began during the hold.
func (g *holdGuard) end() (raisedAlarm bool) {
	if g.expiry != nil {
		g.expiry.Stop()
	}
	g.abandon(nil)
	g.watching.Wait()
	return g.watched && !g.alarmBefore && (g.alarmed.Load() || g.measure(context.WithoutCancel(g.abandoned)).alarm)
}
