package journal

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

// Pace sets the recorder's intervals. A zero field takes its default.
type Pace struct {
	// CommitEvery is how long a message waits in the spool, at most, before its upload begins.
	CommitEvery time.Duration `json:"commit_every,omitempty"`
	// ProbeEvery is how often a companion is asked whether it has been read to its end.
	ProbeEvery time.Duration `json:"probe_every,omitempty"`
	// BindEvery, DepthEvery and CountEvery are how often the queues' bindings, depths and publish counters are read.
	BindEvery  time.Duration `json:"bind_every,omitempty"`
	DepthEvery time.Duration `json:"depth_every,omitempty"`
	CountEvery time.Duration `json:"count_every,omitempty"`
	// SettleWithin is how long the capture of the queues waits, at most, for the counters of those that have just been bound.
	SettleWithin time.Duration `json:"settle_within,omitempty"`
	// StallAfter is how long storage may take over a commit before the companions are left alone.
	StallAfter time.Duration `json:"stall_after,omitempty"`
	// RetireAfter is [companion.Config.SettleTime].
	RetireAfter time.Duration `json:"retire_after,omitempty"`
}

func (p Pace) withDefaults() Pace {
	return Pace{
		CommitEvery:  cmp.Or(p.CommitEvery, 4*time.Second),
		ProbeEvery:   cmp.Or(p.ProbeEvery, 100*time.Millisecond),
		BindEvery:    cmp.Or(p.BindEvery, 2*time.Second),
		DepthEvery:   cmp.Or(p.DepthEvery, 2*time.Second),
		CountEvery:   cmp.Or(p.CountEvery, 3*time.Second),
		SettleWithin: cmp.Or(p.SettleWithin, 30*time.Second),
		StallAfter:   cmp.Or(p.StallAfter, 20*time.Second),
		RetireAfter:  p.RetireAfter,
	}
}

// probeInterval keeps the probes of all companions to 500 a second, as far as a longest interval allows.
func (p Pace) probeInterval(queues int) time.Duration {
	return max(p.ProbeEvery, min(time.Duration(queues)*2*time.Millisecond, 2*time.Second))
}

// poll calls ask until ctx ends. A broker that is slow to answer is asked less often.
func poll(ctx context.Context, interval time.Duration, ask func()) {
	const restFactor, longestRest = 4, 30 * time.Second
	for pause := time.Duration(0); wait.For(ctx, pause) == nil; {
		began := time.Now()
		ask()
		pause = max(interval, min(restFactor*time.Since(began), longestRest))
	}
}

// clock gives milliseconds since the epoch. It stands still while the system's clock is behind a time that it has given.
type clock struct{ latest atomic.Int64 }

func (c *clock) now() int64 { return c.advance(time.Now().UnixMilli()) }

func (c *clock) advance(to int64) int64 {
	for {
		if latest := c.latest.Load(); to <= latest {
			return latest
		} else if c.latest.CompareAndSwap(latest, to) {
			return to
		}
	}
}

func millis(t time.Time) int64 { return max(0, t.UnixMilli()) }
