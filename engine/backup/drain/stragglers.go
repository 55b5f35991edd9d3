package drain

import (
	"cmp"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
)

// A job with require_quiet ends only when its drained queues are empty. After it has failed on a
// publisher, the next run must therefore take what arrived too, also from a queue whose drain had ended.

// hasEnded reports whether an earlier run has left nothing to do for a queue.
func (s *Source) hasEnded(entry manifest.Queue) bool {
	return entry.Drain == nil && (!s.settings.RequireQuiet || entry.Status != manifest.Captured)
}

// withStragglers returns the entry of a drain that has begun, with the end that the job gives it now.
func (s *Source) withStragglers(entry manifest.Queue, facts safety.Facts) manifest.Queue {
	if !s.settings.RequireQuiet {
		return entry
	}
	facts.AMQP10 = facts.AMQP10 || entry.Protocol == manifest.OverAMQP10
	progress := *cmp.Or(entry.Drain, &manifest.Drain{Protocol: firstProtocol(facts)})
	if depth := entry.RecordCount() - entry.MaybeTwice + facts.State.Ready; depth != progress.Depth {
		progress.Depth, progress.Bytes = depth, 0
	}
	entry.Drain = &progress
	entry.Conclude(manifest.Truncated, draining)
	return entry
}
