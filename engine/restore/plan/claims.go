package plan

import (
	"fmt"
	"maps"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// checkClaims refuses the queues that another job is using. A [Recheck] has counted only some of all the queues.
func checkClaims(found *Findings, claims map[string]Claim, all, counted []*Queue, planOnly bool) {
	isTaken := func(q *Queue) bool {
		_, taken := slices.BinarySearch(claims[q.Target.Vhost].Taken, q.Target.Name)
		return taken && !q.VerifiedEarlier
	}
	// Reading a stream hides no messages.
	mayBeHidden := func(q *Queue) bool {
		return claims[q.Target.Vhost].BackupReading && !isTaken(q) && !q.VerifiedEarlier &&
			q.Messages > 0 && q.Before.Presence == Present && q.TargetType() != config.Stream
	}
	for _, q := range counted {
		q.Refused = q.Refused || isTaken(q) || mayBeHidden(q)
	}
	taken, hidden := targetsOf(all, isTaken), targetsOf(counted, mayBeHidden)
	if len(taken) > 0 {
		found.refuse("", "a restore is already running into "+Enumerate(taken),
			"wait for that restore to end. If its machine has died, wait a minute for the broker to notice")
	}
	if len(hidden) > 0 {
		found.refuse("", "a backup is reading the vhost, and may be hiding messages in "+Enumerate(hidden),
			"run the restore again when that backup has ended")
	}
	for _, vhost := range slices.Sorted(maps.Keys(claims)) {
		claim := claims[vhost]
		if claim.Unchecked != nil {
			found.skip(fmt.Sprintf("whether another restore is running into vhost %q: %v", vhost, claim.Unchecked))
		}
		if claim.Busy && planOnly {
			found.warn("other restores are running into vhost %q, and this restore would wait for them to end", vhost)
		} else if claim.Busy {
			found.refuse("", fmt.Sprintf("other restores are already running into vhost %q, and did not end in time", vhost),
				"run this restore again when they have ended")
		}
	}
}
