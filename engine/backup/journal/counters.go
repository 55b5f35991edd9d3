package journal

import (
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// The broker collects its counters every five seconds, and not all at the same instant. Times are milliseconds.
const (
	// counterLag is how long a publish may take to show in the counters.
	counterLag = 12_000
	// collectionsApart is the time between two samples that cannot come from the same collection.
	collectionsApart = 6_000
	// lastingRise is how long a busy queue must stay ahead of its companion for that to be no accident of collection.
	lastingRise = 15_000
)

// sample is one reading of the publish counters of a queue, its companion, and their vhost's default exchange.
type sample struct {
	At        int64 `json:"at"`
	Queue     int64 `json:"queue,omitempty"`
	Companion int64 `json:"companion,omitempty"`
	Default   int64 `json:"default,omitempty"`
	// accounted is [management.QueueCounters.Accounted] of the queue.
	accounted *int64
}

func (s sample) lead() int64 { return s.Queue - s.Companion }

// counters finds the publishes that reached a queue and not its companion. While there
// are none, the queue's counter keeps the same lead over the companion's.
type counters struct {
	// Until is the time up to which every such publish is in a gap, and Base the sample that showed it.
	Until int64   `json:"until"`
	Base  *sample `json:"base,omitempty"`
	// Lead is the lead that is accounted for. If it was read off a busy queue, it may be wrong by Slack.
	Lead  int64 `json:"lead,omitempty"`
	Slack int64 `json:"slack,omitempty"`
	// SettlesAt is when the counters will have caught up with a change that explains a new lead.
	SettlesAt int64 `json:"settles_at,omitempty"`

	// recent are this run's samples, back to the last that is lastingRise old.
	recent []sample
}

// excuse accepts what the queue was sent before the companion had its bindings.
func (c *counters) excuse(now int64) { c.SettlesAt = now + counterLag }

// restart forgets counters that the broker no longer has.
func (c *counters) restart(now int64) {
	*c = counters{Until: now}
	c.excuse(now)
}

// observe returns the gap that a new sample shows, or nil.
func (c *counters) observe(s sample) *manifest.Gap {
	latest := c.Base
	if len(c.recent) > 0 {
		latest = &c.recent[len(c.recent)-1]
	}
	var gap *manifest.Gap
	if latest != nil && (s.Queue < latest.Queue || s.Companion < latest.Companion) {
		gap = c.gap(reason.Uncounted, 0, s)
		c.restart(s.At)
	}
	if c.Base == nil {
		c.Base, c.Lead = &s, s.lead()
	}
	c.recent = append(c.recent, s)
	c.recent = c.recent[max(0, c.lastBefore(s.At-lastingRise)):]
	if old, found := c.previous(); found && s.At >= c.SettlesAt {
		gap = c.compare(old, s)
	}
	return gap
}

// previous returns the newest sample that comes from an earlier collection than the last one does.
func (c *counters) previous() (sample, bool) {
	if i := c.lastBefore(c.recent[len(c.recent)-1].At - collectionsApart); i >= 0 {
		return c.recent[i], true
	}
	return sample{}, false
}

func (c *counters) lastBefore(at int64) int {
	return slices.IndexFunc(c.recent, func(s sample) bool { return s.At > at }) - 1
}

func (c *counters) compare(old, s sample) (gap *manifest.Gap) {
	quiet, byDefault := old.Queue == s.Queue && old.Companion == s.Companion, s.Default != c.Base.Default
	rise, slack := s.lead()-c.Lead, int64(0)
	if !quiet {
		slack = 1 + (s.Companion-old.Companion)/50
	}
	// The queue's earlier count against the companion's later one is free of the order of collection.
	certain := old.Queue - s.Companion - c.Lead
	least, most := rise, rise
	for _, earlier := range c.recent {
		least, most = min(least, earlier.lead()-c.Lead), max(most, earlier.lead()-c.Lead)
	}
	lasting := s.At-c.recent[0].At >= lastingRise

	switch {
	case c.SettlesAt != 0:
		// The rise may also be of publishes from before the companion was bound.
		if byDefault && rise > 0 {
			if gap = c.gap(reason.Uncounted, 0, s); s.Companion == 0 && rise <= s.Default-c.Base.Default {
				gap.Code = reason.DefaultExchange
			}
		}
		c.Lead, c.Slack, c.SettlesAt = s.lead(), slack, 0
	case byDefault && certain > 0:
		gap = c.gap(reason.DefaultExchange, max(0, certain-c.Slack), s)
		c.Lead += certain
	case byDefault && lasting && least > 0:
		gap = c.gap(reason.DefaultExchange, 0, s)
		c.Lead += least
	case certain > c.Slack:
		gap = c.gap(reason.Bypassed, certain-c.Slack, s)
		c.Lead += certain
	case quiet:
		c.Lead, c.Slack = s.lead(), 0
	case lasting && most < 0:
		// A lead shrinks when the companion keeps a binding for a moment longer than its queue.
		c.Lead, c.Slack = c.Lead+most, slack
	case rise > c.Slack, byDefault && (rise != 0 || most > 0):
		return nil // Later samples will tell.
	case byDefault:
		// The queue's counter may show a publish later than the exchange's does, so the exchange's rise is kept in view.
		if old = c.recent[0]; old.At < c.Base.At {
			old = *c.Base
		}
		c.Base, c.Until = &old, max(c.Until, min(s.At, old.At+collectionsApart)-counterLag)
		return nil
	}
	c.Base, c.Until = &old, max(c.Until, s.At-counterLag)
	return gap
}

func (c *counters) gap(code reason.Code, messages int64, s sample) *manifest.Gap {
	return &manifest.Gap{Range: manifest.Range{First: min(c.Until, s.At), Last: s.At}, Code: code, Messages: messages}
}
