package backup

import (
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// A queue's total is what a read captured, plus what no read can see. The read
// shows that it has every ready message; this file accounts for the rest.

// mostPolled is the most that applications are taken to hold through basic.get.
// More, with no consumer, is a backup that runs without the lock.
const mostPolled = 100

// account is what one read knew of the messages that it could not see.
type account struct {
	survey survey
	// missed were counted as ready, were not delivered, and are still in the queue.
	missed int64
	// attached means that the application had a consumer, before the read or after.
	attached bool
	// stranded means that those consumers are on a node that is lost.
	stranded bool
	// unproven is a quorum queue that said it was empty, and could not be asked for a message.
	unproven bool
	released time.Time
}

// savedAccount is what a checkpoint keeps of a quorum queue's account, for a rerun to reconcile.
type savedAccount struct {
	Attached bool      `json:"attached"`
	Released time.Time `json:"released"`
}

// accountOfReused is for a queue that an earlier run read. If that saved no account,
// the queue may have had consumers, and may have been released only just now.
func accountOfReused(q queue, version broker.Version, saved *savedAccount) account {
	a := account{survey: survey{Facts: safety.Facts{Version: version, Queue: q.rules.Reader(version)}}, attached: true, released: time.Now()}
	if saved != nil {
		a.attached = saved.Attached
		if saved.Released.Before(a.released) { // The earlier run may have had another clock.
			a.released = saved.Released
		}
	}
	return a
}

// unseenOfClassic is exact, because a classic queue gives its totals when asked.
func (a account) unseenOfClassic() map[reason.Code]int64 {
	held, locked := a.survey.held, a.survey.NoLock == nil
	if locked && (a.attached || held <= mostPolled && a.missed == 0) {
		return map[reason.Code]int64{reason.WithConsumers: held + a.missed}
	}
	return map[reason.Code]int64{reason.Unaccounted: held + a.missed}
}

// needsFreshTotals reports whether a quorum queue's totals, which may be seconds
// old, leave a doubt. With no consumer and no way to set messages aside, a total
// that is too low is only old: all that the queue has is ready.
func (a account) needsFreshTotals(captured int64, old management.QueueTotals) bool {
	q := a.survey.Queue
	return a.attached || q.DelayedRetry != "" || q.KeepsDeadLetters || old.Messages == nil ||
		*old.Messages > captured || *old.Messages < captured && a.survey.MayDelay()
}

// freshAt is when a quorum queue's totals no longer show the read's own hold.
func (a account) freshAt() time.Time {
	const margin = 500 * time.Millisecond
	return a.released.Add(management.QuorumTick + margin)
}

// totalsFit reports whether a quorum queue's totals can stand for what its consumers
// held during the read, given its state now. After a change of leader they are old or
// zero, and a consumer that has left since has returned what it held.
func (a account) totalsFit(captured int64, totals management.QueueTotals, now broker.QueueState) bool {
	if now.Consumers < a.survey.State.Consumers && now.Ready > captured {
		return false
	}
	// Only traffic explains a difference, and it is no evidence for a zero.
	return totals.Ready == now.Ready || now.Ready != captured && totals.Unacknowledged > 0
}

// unseenOfQuorum takes totals from after freshAt.
func (a account) unseenOfQuorum(captured int64, now management.QueueTotals) map[reason.Code]int64 {
	unseen, q, before := map[reason.Code]int64{}, a.survey.Queue, a.survey.stats
	if a.stranded {
		unseen[reason.Unaccounted] = now.Unacknowledged
	} else if a.attached {
		unseen[reason.WithConsumers] = now.Unacknowledged
	}
	aside := *now.Messages - now.Ready - now.Unacknowledged
	if before.Messages != nil { // A delay may have run out since the read.
		aside = max(aside, min(before.Delayed, *before.Messages-before.Unacknowledged-captured))
	}
	switch {
	case q.KeepsDeadLetters && q.DelayedRetry == "":
		unseen[reason.DeadLettering] = aside
	case !q.KeepsDeadLetters && (q.DelayedRetry != "" || a.survey.MayDelay()):
		unseen[reason.Delayed] = aside
	default:
		unseen[reason.Unaccounted] += aside
	}
	if a.unproven {
		unseen[reason.Unaccounted] += now.Ready
	}
	return unseen
}

// shortOf has the causes that make a queue partial: no consumer has those
// messages, so nothing says that they are on their way to being dealt with.
var shortOf = []struct {
	code reason.Code
	text string
}{
	{reason.Delayed, "%d of its messages are waiting for a delayed retry, where no client can read them; back it up when they are due"},
	{reason.DeadLettering, "%d of its messages are waiting for their dead-letter queue to take them, where no client can read them; " +
		"see that the dead-letter exchange routes them to a queue that is up and has room"},
	{reason.Unaccounted, "the broker counts %d more messages in it than could be read, and no consumer has them; " +
		"take another backup once any other reader has ended, and give each backup's user the permission for the lock"},
}

// recordUnseen puts the counts in the entry, and concludes from them.
func recordUnseen(entry *manifest.Queue, unseen map[reason.Code]int64) {
	entry.UnseenMessages, entry.UnseenByCause = 0, nil
	for cause, count := range unseen {
		if count <= 0 {
			continue
		}
		if entry.UnseenByCause == nil {
			entry.UnseenByCause = map[reason.Code]int64{}
		}
		entry.UnseenByCause[cause] = count
		entry.UnseenMessages += count
	}
	for _, short := range shortOf {
		if count := unseen[short.code]; count > 0 && entry.Status == manifest.Captured {
			entry.Conclude(manifest.Truncated, short.code.Because(short.text, count))
		}
	}
}
