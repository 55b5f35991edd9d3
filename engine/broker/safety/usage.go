package safety

// Usage is how much of a quorum queue's delivery limit backups have used. The
// broker shows a count only on a message that is held, and holding uses one more
// delivery, so the usage has to be remembered. This is its stored form.
type Usage struct {
	// Returns is how often the most used messages have been returned.
	Returns int64 `json:"returns"`
	// Messages is how far from the head those messages reach.
	Messages int64 `json:"messages"`
	// Highest is the highest count on any message, including returns by the application.
	Highest int64 `json:"highest"`
	// Depth is the greatest depth since the last read, and Acks the queue's
	// acknowledgements then. If those messages leave, one of the two shows it.
	Depth int64 `json:"depth"`
	Acks  int64 `json:"acks"`
	// Free is whether the broker let a finished read return them at no cost.
	Free bool `json:"free,omitempty"`
	// MeanSize is the mean size of the bodies that the last read saw.
	MeanSize int64 `json:"mean_size,omitempty"`
	// AMQP10 is whether the last read was over AMQP 1.0.
	AMQP10 bool `json:"amqp10,omitempty"`
	// FreelyReturned is how many messages the last read returned, where that used no delivery.
	FreelyReturned int64 `json:"freely_returned,omitempty"`
}

// HasReturned reports whether the queue may still have messages that a backup returned.
// A quorum queue delivers those first, and puts any that is returned again behind them.
func (u Usage) HasReturned() bool { return u.Returns > 0 || u.FreelyReturned > 0 }

// haveLeft reports whether so many messages have left the queue since the usage was recorded.
func (u Usage) haveLeft(messages, depth int64, t Turnover) bool {
	return u.Depth-depth >= messages || u.Acks != UnknownAcks && t.Acks-u.Acks >= messages
}

// UnknownAcks stands for a count that there are no metrics to give.
const UnknownAcks = -1

// Turnover is what shows whether messages have left a queue.
type Turnover struct {
	// Unready messages are in the queue, and not among the ready ones.
	Unready int64
	// Acks is how many of the queue's messages have ever been acknowledged.
	Acks int64
}

// Updated applies what has happened to the queue since the usage was recorded.
func (u Usage) Updated(f Facts, t Turnover) Usage {
	free, depth := f.returnIsFree(), f.State.Ready+t.Unready
	// Free returns end a refusal, unless a read that is cut off could then reach the limit.
	becameFree := free && !u.Free && u.Returns <= f.allowance()
	if !u.HasReturned() || becameFree || depth == 0 && f.State.Consumers == 0 || u.Returns == 0 && u.haveLeft(u.FreelyReturned, depth, t) {
		return Usage{Free: u.Free && free}
	}
	if u.Returns > 0 && u.haveLeft(u.Messages, depth, t) {
		// The messages behind them have used fewer deliveries, but only a read can tell how many.
		return Usage{Returns: max(0, min(u.Returns, f.allowance())-1), Messages: max(1, depth), Depth: depth, Acks: t.Acks, Free: free, AMQP10: u.AMQP10}
	}
	u.Depth = max(u.Depth, depth)
	if u.Acks == UnknownAcks || t.Acks > 0 && t.Acks < u.Acks { // A node's counters restart with the node.
		u.Acks = t.Acks
	}
	return u
}

// Attempted is the usage if the read never finishes. A read that is cut
// off rotates the queue, so the most used messages could then be anywhere.
func (f Facts) Attempted(t Turnover) Usage {
	return Usage{
		Returns: f.Usage.Returns + 1, Highest: f.Usage.Highest + 1, Messages: max(1, f.State.Ready),
		Depth: f.State.Ready, Acks: t.Acks, Free: f.returnIsFree(), MeanSize: f.Usage.MeanSize, AMQP10: f.AMQP10,
	}
}

// Counts gathers the delivery counts that a read sees.
type Counts struct {
	// ours is the most that earlier backups can have caused.
	ours int64
	// replacedAt is the count at which a message is published back, and starts again.
	replacedAt int64

	seen int64
	// top and second are the highest counts; within is the highest that is at most ours.
	top, second, within countAt
}

// countAt is a count, and the position of the last message that has it.
type countAt struct{ returns, position int64 }

// NewCounts returns the counts of a read that has yet to begin.
func (f Facts) NewCounts() Counts {
	return Counts{ours: f.Usage.Returns, replacedAt: f.limit()}
}

// Add takes the next message's count.
func (c *Counts) Add(returns int64) {
	if c.seen++; returns >= c.replacedAt {
		return
	}
	this := countAt{returns: returns, position: c.seen}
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

// Observed is the usage after a finished read that saw the counts.
func (f Facts) Observed(c Counts, t Turnover) Usage {
	if c.seen == 0 {
		return f.Usage
	}
	u, most := f.Attempted(t), c.within
	if u.Depth = max(u.Depth, c.seen); u.Free {
		if most.returns == 0 {
			return Usage{Free: true, FreelyReturned: c.seen, Depth: u.Depth, Acks: u.Acks, AMQP10: u.AMQP10}
		}
		u.Returns, u.Highest, u.Messages = most.returns, c.top.returns, most.position
		return u
	}
	// A single message with more returns than backups explain is one that the application
	// keeps retrying, and is ignored. Several such messages come from reads that are not in
	// this ledger. A message that only backups returned since the last read counts as usual.
	if c.second.returns > most.returns {
		most = c.second
	}
	if c.top.returns == f.Usage.Highest && c.top.returns > c.ours && c.ours > most.returns {
		most = countAt{returns: c.ours, position: c.top.position}
	}
	u.Returns, u.Highest, u.Messages = most.returns+1, c.top.returns+1, max(1, most.position)
	return u
}
