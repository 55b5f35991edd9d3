package journal

import (
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
)

// quorumLag is the age of a quorum queue's totals if one of its reports is late.
const quorumLag = 2 * management.QuorumTick

// depths decides which of a queue's totals become records.
type depths struct {
	// Earliest is that of the last record, so that no later record goes back before it.
	Earliest int64 `json:"earliest,omitempty"`

	written *message.Message
	// zeros are the times of a quorum queue's latest answers, while they all say that it is empty.
	zeros []int64
}

// observe returns the record for totals that were asked for and answered at these times, or nil if none is due.
func (d *depths) observe(totals management.QueueTotals, asked, answered, lastArrival int64) *message.Message {
	if totals.Messages == nil {
		d.zeros = nil
		return nil
	}
	// The total also has messages that are neither ready nor with a consumer, such as those being dead-lettered.
	record := &message.Message{
		Kind: message.Depth, Earliest: asked, CapturedAt: answered,
		Ready: totals.Ready, Unacknowledged: max(totals.Unacknowledged, *totals.Messages-totals.Ready),
	}
	empty := record.Ready == 0 && record.Unacknowledged == 0
	if totals.Type != config.Classic {
		var credible bool
		if record.Earliest, credible = d.quorumSince(empty, asked, answered); !credible {
			return nil
		}
	}
	last := d.written
	changed := last == nil || last.Ready != record.Ready || last.Unacknowledged != record.Unacknowledged
	if emptyAgain := !changed && empty && last.Earliest <= lastArrival; record.Earliest < d.Earliest || !changed && !emptyAgain {
		return nil
	}
	d.written, d.Earliest = record, record.Earliest
	return record
}

// quorumSince returns the earliest time that a quorum queue's totals can be from. A new leader
// says zero until its first report, so zero is credible only after it has outlasted a report.
func (d *depths) quorumSince(empty bool, asked, answered int64) (earliest int64, credible bool) {
	if !empty {
		d.zeros = nil
		return asked - quorumLag.Milliseconds(), true
	}
	outlasts := func(zero int64) bool { return asked-zero > management.QuorumTick.Milliseconds() }
	for d.zeros = append(d.zeros, answered); len(d.zeros) > 1 && outlasts(d.zeros[1]); {
		d.zeros = d.zeros[1:]
	}
	return d.zeros[0] - quorumLag.Milliseconds(), outlasts(d.zeros[0])
}
