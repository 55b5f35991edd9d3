// Package readback reads a target queue and the backup's messages for it, as digests
// that can be compared. It removes no message from the queue.
package readback

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/hold"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/records"
)

// RefusedError is why a queue may not or cannot be read, as a clause.
type RefusedError string

func (e RefusedError) Error() string { return string(e) }

// Reader is what a read needs beside its queue.
type Reader struct {
	Client *amqp091.Client
	Log    *slog.Logger
	Source records.Source
	Work   *plan.Work
	// MaxHeldBytes bounds a read where the broker's free memory is unknown.
	MaxHeldBytes int64
}

// Contents are the two sides of a comparison, each in its own order.
type Contents struct {
	Expected, Found []uint64
	// Older is how many messages come before Found, and were not read. Only a stream has any.
	Older int64
	// Reordered means that the queue orders these messages by priority, and may mix them with those it held before.
	Reordered bool
	// Redelivered is how far into Found the messages reach that a client may have had before.
	Redelivered int64
	// Returns is the most deliveries that a message of a quorum queue has used, with this read's.
	Returns int64
}

// Session reads one queue after another. It keeps a vhost's lock until it reads in another vhost, or is closed.
type Session struct {
	reader Reader
	vhost  string
	lock   *amqp091.Lock
}

// NewSession returns a session that the caller must close.
func (r Reader) NewSession() *Session { return &Session{reader: r} }

// Close lets backups read the vhost again.
func (s *Session) Close() {
	if s.lock != nil {
		s.lock.Release()
		s.lock = nil
	}
}

// LogWait returns the function that announces a wait for a vhost's lock.
func LogWait(log *slog.Logger, vhost string) func() {
	return func() { log.Info("waiting for a backup to finish reading the vhost", "vhost", vhost) }
}

// Read returns what the queue holds, and the first count of the backup's messages for it.
// It returns a [RefusedError] in place of a read that [safety.Decide] or the broker refuses.
func (s *Session) Read(ctx context.Context, t *plan.Tally, count int64) (read Contents, err error) {
	d := &digester{seed: maphash.MakeSeed(), isAMQP10: t.OverAMQP10(), inStream: t.TargetType() == config.Stream}
	var facts safety.Facts
	if !d.inStream {
		facts = s.reader.facts(ctx, t)
		if refusal := plan.ReadRefusal(facts); refusal != "" {
			return read, RefusedError(refusal)
		}
	}
	// The backup is read first, so that slow storage does not lengthen the hold.
	if read.Expected, err = s.reader.digestBackup(ctx, t.Queue, count, d); err != nil {
		return read, err
	}
	if d.inStream {
		err = s.digestStream(ctx, t, d, &read)
	} else {
		err = s.digestQueue(ctx, facts, d, &read)
	}
	switch _, refused := errors.AsType[reason.Reason](err); {
	case refused, errors.Is(err, broker.ErrDenied):
		return read, RefusedError(err.Error())
	case err != nil:
		return read, fmt.Errorf("read back queue %s: %w", t.Target, err)
	}
	read.Reordered = d.sawPriority && (t.TargetType() == config.Quorum || facts.Queue.Prioritized)
	return read, nil
}

func (r Reader) facts(ctx context.Context, t *plan.Tally) safety.Facts {
	facts := r.Work.ReadFacts(t)
	facts.Headroom = &safety.Headroom{Free: r.MaxHeldBytes, Ceiling: r.MaxHeldBytes}
	if r.Work.Vhosts[t.Target.Vhost].Topology == nil {
		return facts
	}
	if nodes, err := r.Client.Management.Memory(ctx); err == nil && len(nodes) > 0 {
		fullest := management.Fullest(nodes)
		facts.Headroom = &safety.Headroom{Free: fullest.Headroom(), Ceiling: fullest.Usable(), Node: fullest.Node}
	}
	if facts.NeedsMachineVersion() {
		// If the request fails, the stricter rules of an unknown version apply.
		facts.MachineVersion, _ = r.Client.Management.MachineVersion(ctx, t.Target.Vhost, t.Target.Name)
	}
	return facts
}

func (r Reader) digestBackup(ctx context.Context, q *plan.Queue, count int64, d *digester) ([]uint64, error) {
	digests := make([]uint64, 0, count)
	for editor, err := range r.Source.Messages(ctx, q, 0, count) {
		if err != nil {
			return nil, err
		}
		digest, err := d.digest(&editor.Message)
		if err != nil {
			return nil, err
		}
		digests = append(digests, digest)
	}
	return digests, nil
}

// digestQueue decides once more, with the facts that only a connection can give.
func (s *Session) digestQueue(ctx context.Context, facts safety.Facts, d *digester, read *Contents) (err error) {
	if vhost := facts.Queue.Vhost; s.lock == nil || s.vhost != vhost {
		s.Close()
		s.vhost, s.lock = vhost, s.reader.Client.NewLock(vhost)
	}
	// Without the lock, a backup that ran meanwhile would find the queue empty.
	switch err := s.lock.Await(ctx, LogWait(s.reader.Log, s.vhost)); {
	case errors.Is(err, amqp091.ErrNoLock):
		facts.NoLock = err
	case err != nil:
		return err
	}
	conn := s.lock.Conn()
	// A backup may have held the messages when they were counted.
	if facts.State, err = conn.Depth(ctx, facts.Queue.Name); err != nil {
		return err
	}
	if facts.Queue.Limited && facts.NoLock == nil {
		facts.NoRescue = hold.CheckRescue(ctx, conn, facts.Queue.Name)
	}
	if refusal := plan.ReadRefusal(facts); refusal != "" {
		return RefusedError(refusal)
	}
	method := safety.Decide(facts).Method
	if facts.AMQP10 && !method.AMQP10 {
		return RefusedError("the queue can be read only by basic.get, which AMQP 1.0 lacks")
	}
	read.Found = make([]uint64, 0, facts.State.Ready)
	_, err = hold.Read(ctx, conn, facts.Queue.Queue, facts.State, hold.Options{Method: method, MeanSize: facts.MeanSize}, func(delivery hold.Delivery) error {
		digest, err := d.digest(delivery.Message)
		read.Found, read.Returns = append(read.Found, digest), max(read.Returns, delivery.Returns+1)
		if delivery.Redelivered {
			read.Redelivered = int64(len(read.Found))
		}
		return err
	})
	return err
}

// digestStream reads, over AMQP 0-9-1, what follows the messages that the stream had before the job.
func (s *Session) digestStream(ctx context.Context, t *plan.Tally, d *digester, read *Contents) error {
	s.Close() // The user may be allowed few connections.
	conn, err := s.reader.Client.Dial(ctx, t.Target.Vhost)
	if err != nil {
		return err
	}
	defer conn.Close()
	read.Older = t.Progress.Existing
	last, err := conn.StreamEnd(ctx, t.Target.Name)
	if err != nil || last < 0 {
		return err
	}
	first, err := conn.StreamStart(ctx, t.Target.Name)
	if first += read.Older; err != nil || first > last {
		return err
	}
	return conn.ReadStream(ctx, t.Target.Name, first, last, 0, func(_ int64, m *message.Message) error {
		digest, err := d.digest(m)
		read.Found = append(read.Found, digest)
		return err
	})
}
