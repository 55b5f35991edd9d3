package backup

import (
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// wear is how much of a quorum queue's delivery limit backups have used. The
// broker shows a count only on a message that is held, which uses one more, so
// it has to be remembered.
type wear struct {
	// Returns is how often the most worn messages have been returned.
	Returns int64 `json:"returns"`
	// Messages is how far from the head those messages reach.
	Messages int64 `json:"messages"`
	// Highest is the highest count on any message, the application's doing included.
	Highest int64 `json:"highest"`
	// Depth is the greatest depth since the last read, and Acks the queue's
	// acknowledgements then. The worn messages leaving would show in one of them.
	Depth int64 `json:"depth"`
	Acks  int64 `json:"acks"`
	// Free is whether the broker's version let a finished read return them at no cost.
	Free bool `json:"free,omitempty"`
}

// allowance is how many returns backups may cause.
func (v survey) allowance() int64 { return v.reader.DeliveryLimit / 2 }

// expectsLastDelivery reports whether the last read left a message that the next return would drop.
func (v survey) expectsLastDelivery() bool {
	return v.version.ReturnCounts(v.reader) && v.wear.Returns > 0 && v.wear.Highest == v.reader.DeliveryLimit
}

// updated applies what has happened to the queue since the wear was recorded.
func (w wear) updated(v survey) wear {
	free := !v.version.ReturnCounts(v.reader)
	if w.Returns == 0 || free && !w.Free || v.state == (broker.QueueState{}) && v.unseen() == 0 {
		return wear{}
	}
	depth, acks := v.state.Ready+v.unseen(), v.acks()
	if w.Depth-depth >= w.Messages || w.Acks != unknownAcks && acks-w.Acks >= w.Messages {
		// Those behind them are less worn, by how much only a read can tell.
		return wear{Returns: max(0, min(w.Returns, v.allowance())-1), Messages: max(1, depth), Depth: depth, Acks: acks, Free: free}
	}
	w.Depth = max(w.Depth, depth)
	if w.Acks == unknownAcks || acks > 0 && acks < w.Acks { // A node's counters start again with it.
		w.Acks = acks
	}
	return w
}

// attempted is the wear if the read is never heard of again. One that is cut
// off rotates the queue, so the most worn messages could then be anywhere.
func (v survey) attempted() wear {
	return wear{
		Returns: v.wear.Returns + 1, Highest: v.wear.Highest + 1, Messages: max(1, v.state.Ready),
		Depth: v.state.Ready, Acks: v.acks(), Free: !v.version.ReturnCounts(v.reader),
	}
}

// counts gathers the delivery counts that a read sees.
type counts struct {
	// ours is the most that earlier backups can have caused.
	ours int64

	seen int64
	// top and second are the highest counts; within is the highest that is at most ours.
	top, second, within sighting
}

// sighting is a count, and the position of the last message that has it.
type sighting struct{ returns, position int64 }

func (c *counts) add(returns int64) {
	c.seen++
	this := sighting{returns: returns, position: c.seen}
	switch {
	case returns >= c.top.returns:
		c.second, c.top = c.top, this
		if c.second.returns == returns {
			c.second = this
		}
	case returns >= c.second.returns:
		c.second = this
	}
	if returns <= c.ours && returns >= c.within.returns {
		c.within = this
	}
}

// observed is the wear after a finished read that saw the counts.
func (v survey) observed(c counts) wear {
	if c.seen == 0 {
		return v.wear
	}
	w := v.attempted()
	worn := c.within
	if w.Free {
		w.Returns, w.Highest, w.Messages = worn.returns, c.top.returns, max(1, worn.position)
		return w
	}
	// One message above what backups explain is one that the application keeps
	// retrying, and is passed over. Several were worn by reads that are not in
	// this ledger. One that only we have touched since last time wears as ours do.
	if c.second.returns > worn.returns {
		worn = c.second
	}
	if c.top.returns == v.wear.Highest && c.top.returns > c.ours && c.ours > worn.returns {
		worn = sighting{returns: c.ours, position: c.top.position}
	}
	w.Returns, w.Highest, w.Messages = worn.returns+1, c.top.returns+1, max(1, worn.position)
	return w
}

func (v survey) deliveryObjection() error {
	limit := v.reader.DeliveryLimit
	switch {
	case v.queue.Type == config.Quorum && v.queue.rulesDoubt != "":
		return refusal(fmt.Sprintf("its delivery limit cannot be learned, because %s; put that right and run again, %s", v.queue.rulesDoubt, orForce))
	case !v.reader.Limited:
		return nil
	case limit < 0:
		return refusal(fmt.Sprintf("RabbitMQ %s takes a delivery limit of %d literally, and one read would drop every message; %s",
			v.version, limit, v.limitRemedy()))
	case limit < broker.LeastDeliveryLimit:
		return refusal(fmt.Sprintf("its delivery limit is %d, and a read would use one delivery of every message; %s", limit, v.limitRemedy()))
	case v.noRescue != nil:
		return refusal(fmt.Sprintf("one of its messages is on its last delivery, and a read would drop it, because it could not be published back (%v); "+
			"give the user write permission on amq.default and wait for any alarm to clear, or %s", v.noRescue, v.limitRemedy()))
	case v.wear.Returns >= v.allowance():
		return refusal(fmt.Sprintf("its first %d messages have used %d of their %d deliveries, and the rest are left to the application; "+
			"it is read again once those are consumed, or %s", v.wear.Messages, v.wear.Returns, limit, v.limitRemedy()))
	default:
		return nil
	}
}

// wearWarning tells of a refusal to come, given the wear after a read.
func (v survey) wearWarning(after wear) (string, bool) {
	left := v.allowance() - after.Returns
	// Any read makes one return. A second shows that messages stay from one backup to the next.
	if v.forced || !v.version.ReturnCounts(v.reader) || after.Returns == 0 || after.Returns == 1 && left > 1 {
		return "", false
	}
	return fmt.Sprintf("each backup uses one of its messages' %d deliveries, and unless they are consumed it will be left unread after %d more; %s",
		v.reader.DeliveryLimit, max(0, left), v.limitRemedy()), true
}
