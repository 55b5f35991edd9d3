package capture

import (
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// Account is what one read of a quorum queue knew of the messages that it could not see.
// A queue's total is what the read captured, plus those. A checkpoint keeps the fields
// that have a JSON name, so that a rerun can reconcile the queue.
type Account struct {
	// Attached means that the application had a consumer, before the read or after.
	Attached bool      `json:"attached"`
	Released time.Time `json:"released"`
	// Facts and Stats are from before the read.
	Facts safety.Facts          `json:"-"`
	Stats management.QueueStats `json:"-"`
	// Unproven means that the queue said it was empty, and could not be asked for a message.
	Unproven bool `json:"-"`
}

// ResumeAccount is for a queue that an earlier run read. If that run saved no account,
// the queue may have had consumers, and may have been released only just now.
func ResumeAccount(q discover.Queue, version broker.Version, saved *Account) *Account {
	a := &Account{Facts: safety.Facts{Version: version, Queue: q.Rules.Reader(version)}, Attached: true, Released: time.Now()}
	if saved != nil {
		a.Attached = saved.Attached
		if saved.Released.Before(a.Released) { // The earlier run may have had another clock.
			a.Released = saved.Released
		}
	}
	return a
}

// NeedsFreshTotals reports whether a quorum queue's totals, which may be seconds
// old, leave a doubt. With no consumer and no way to set messages aside, a total
// that is too low is only old: all that the queue has is ready.
func (a *Account) NeedsFreshTotals(captured int64, old management.QueueTotals) bool {
	q := a.Facts.Queue
	return a.Attached || q.DelayedRetry != "" || q.KeepsDeadLetters || old.Messages == nil ||
		*old.Messages > captured || *old.Messages < captured && a.Facts.MayDelay()
}

// FreshAt is when a quorum queue's totals no longer show the read's own hold.
func (a *Account) FreshAt() time.Time {
	const margin = 500 * time.Millisecond
	return a.Released.Add(management.QuorumTick + margin)
}

// TotalsFit reports whether a quorum queue's totals can stand for what its consumers
// held during the read, given its state now. After a change of leader they are old or
// zero, and a consumer that has left since has returned what it held.
func (a *Account) TotalsFit(captured int64, totals management.QueueTotals, now broker.QueueState) bool {
	if now.Consumers < a.Facts.State.Consumers && now.Ready > captured {
		return false
	}
	// Only traffic explains a difference, and it is no evidence for a zero.
	return totals.Ready == now.Ready || now.Ready != captured && totals.Unacknowledged > 0
}

// Unseen counts the messages that the read could not see, by cause. The totals must be from
// after FreshAt. onLostNode means that the consumers are on a node that is down.
func (a *Account) Unseen(captured int64, now management.QueueTotals, onLostNode bool) map[reason.Code]int64 {
	unseen, q, before := map[reason.Code]int64{}, a.Facts.Queue, a.Stats
	if onLostNode {
		unseen[reason.Unaccounted] = now.Unacknowledged
	} else if a.Attached {
		unseen[reason.WithConsumers] = now.Unacknowledged
	}
	aside := *now.Messages - now.Ready - now.Unacknowledged
	if before.Messages != nil { // A delay may have run out since the read.
		aside = max(aside, min(before.Delayed, *before.Messages-before.Unacknowledged-captured))
	}
	switch {
	case q.KeepsDeadLetters && q.DelayedRetry == "":
		unseen[reason.DeadLettering] = aside
	case !q.KeepsDeadLetters && (q.DelayedRetry != "" || a.Facts.MayDelay()):
		unseen[reason.Delayed] = aside
	default:
		unseen[reason.Unaccounted] += aside
	}
	if a.Unproven {
		unseen[reason.Unaccounted] += now.Ready
	}
	return unseen
}

// unseenReasons has the causes that make a queue partial: no consumer has those
// messages, so nothing shows that they will be processed.
var unseenReasons = []reason.Reason{
	{Code: reason.Delayed, Text: "%d of the queue's messages are waiting for a delayed retry, and no client can read them until then. " +
		"Back up the queue when they are due"},
	{Code: reason.DeadLettering, Text: "%d of the queue's messages are waiting for their dead-letter queue, and no client can read them. " +
		"Make sure that the dead-letter exchange routes them to a queue that is up and has room"},
	{Code: reason.Unaccounted, Text: "the broker counts %d more messages in the queue than could be read, and no consumer has them. " +
		"Take another backup when any other reader has ended, and give each backup's user the permission for the lock queue"},
}

// RecordUnseen puts the counts in the entry, and makes it truncated where they call for that.
func RecordUnseen(entry *manifest.Queue, unseen map[reason.Code]int64) {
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
	for _, short := range unseenReasons {
		if count := unseen[short.Code]; count > 0 && entry.Status == manifest.Captured {
			entry.Conclude(manifest.Truncated, short.Code.Because(short.Text, count))
		}
	}
}
