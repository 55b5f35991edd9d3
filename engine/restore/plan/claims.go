package plan

import (
	"fmt"
	"maps"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// checkClaims refuses the queues that another job is at work on. all has every
// queue of the restore, of which a [Recheck] has counted only some.
func (b *builder) checkClaims(all []*Queue) {
	var taken, hidden []QueueName
	for _, q := range Filter(all, b.isTaken) {
		taken = append(taken, q.Target)
	}
	for _, q := range b.work.Queues {
		if b.isTaken(q) {
			q.Refused = true
		} else if b.isHiddenByBackup(q) {
			hidden, q.Refused = append(hidden, q.Target), true
		}
	}
	if len(taken) > 0 {
		b.refuse("", "a restore is already running into "+Enumerate(taken),
			"wait for it to end or, if its machine has died, wait a minute for the broker to notice")
	}
	if len(hidden) > 0 {
		b.refuse("", "a backup is reading the vhost, and may be hiding messages in "+Enumerate(hidden),
			"run the restore again when that backup has ended")
	}
	for _, vhost := range slices.Sorted(maps.Keys(b.target.Claims)) {
		claim := b.target.Claims[vhost]
		if claim.Unchecked != nil {
			b.skip(fmt.Sprintf("whether another restore is running into vhost %q: %v", vhost, claim.Unchecked))
		}
		if claim.Busy && b.settings.PlanOnly {
			b.warn("other restores are running into vhost %q, and this one would wait for its turn", vhost)
		} else if claim.Busy {
			b.refuse("", fmt.Sprintf("other restores are already running into vhost %q, and this one did not get its turn", vhost),
				"run it again when they have ended")
		}
	}
}

func (b *builder) isTaken(q *Queue) bool {
	_, taken := slices.BinarySearch(b.target.Claims[q.Target.Vhost].Taken, q.Target.Name)
	return taken && !q.Settled
}

// isHiddenByBackup leaves out streams, since reading one hides nothing.
func (b *builder) isHiddenByBackup(q *Queue) bool {
	return b.target.Claims[q.Target.Vhost].BackupReading && !q.Settled && q.Messages > 0 &&
		q.Before.Presence == Present && q.TargetType() != config.Stream
}
