package queue

import (
	"context"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/hold"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

// The entry for a closed channel reaches the queue's log a moment after the channel has closed.
const (
	settleTimeout = 2 * time.Second
	settlePoll    = 20 * time.Millisecond
)

// logWatch finds out whether one read was all that happened to a quorum queue while it lasted.
type logWatch struct {
	client      *management.Client
	vhost, name string
	before      management.RaftPosition
	depth       int64
}

// watchLog is called before the read. It returns nil if the read can give no position.
func watchLog(ctx context.Context, client *management.Client, f *queueFacts) *logWatch {
	if !f.isParked() {
		return nil
	}
	before, settled, _ := client.RaftPosition(ctx, f.Queue.Vhost, f.Queue.Name) // Without a position, the next backup reads the queue.
	if !settled {
		return nil
	}
	return &logWatch{client: client, vhost: f.Queue.Vhost, name: f.Queue.Name, before: before, depth: f.State.Ready}
}

// positionAfter returns the position at which the queue has exactly the messages that a finished read took,
// or nil on any doubt. The token must be in the ledger by now, so that it is on the queue that has this position.
func (w *logWatch) positionAfter(ctx context.Context, conn *amqp091.Conn, read hold.Result, taken int64, token string) *manifest.Position {
	if taken != w.depth || read.Republished+read.Dropped > 0 {
		return nil
	}
	want := w.before
	want.Index += read.LogEntries
	var now management.RaftPosition
	var settled bool
	_, err := wait.Until(ctx, settleTimeout, settlePoll, func() (_ bool, err error) {
		now, settled, err = w.client.RaftPosition(ctx, w.vhost, w.name)
		return now.Term != want.Term || now.Index > want.Index || now == want && settled, err
	})
	if err != nil || !settled || now != want {
		return nil
	}
	// Any entry can make the queue drop messages that have expired, including the read's own entries.
	if state, err := conn.Depth(ctx, w.name); err != nil || state != (broker.QueueState{Ready: taken}) {
		return nil
	}
	return new(positionOf(now, token))
}

func positionOf(raft management.RaftPosition, token string) manifest.Position {
	return manifest.Position{Leader: raft.Leader, Term: raft.Term, Index: raft.Index, Token: token}
}
