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
	"terraform-provider-rabbitmqbackup/engine/restore/route"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// ErrDropped means that the queue no longer has some of the messages that a read saw.
var ErrDropped = errors.New("the broker dropped messages that had used up their deliveries")

const errOverEstimate = RefusedError("the queue's messages are larger than the backup's, and holding them all would take too much of the broker's memory")

// RefusedError is why a queue may not or cannot be read, as a clause.
type RefusedError string

func (e RefusedError) Error() string { return string(e) }

// Reader is what a read needs beside its queue.
type Reader struct {
	Client *amqp091.Client
	Log    *slog.Logger
	Source records.Source
	Work   *plan.Work
	Mode   config.PublishMode
	// MaxHeldBytes bounds a session's reads where the broker's free memory is unknown.
	MaxHeldBytes int64
}

// Contents are the two sides of a comparison, each in its own order.
type Contents struct {
	Expected, Found []uint64
	// Depth is how many messages the queue had. Only of a stream does Found lack any.
	Depth int64
	// Reordered means that the queue orders these messages by priority, and may mix them with those it held before.
	Reordered bool
	// Redelivered is how far into Found the messages reach that a client may have had before.
	Redelivered int64
	// Returns is the most deliveries that a message of a quorum queue has used, with this read's.
	Returns int64
	// Notes say how the read has changed the queue, beyond marking its messages as redelivered.
	Notes []string
}

// Session reads one queue after another. It keeps a vhost's lock until it reads in another vhost, or is closed.
type Session struct {
	reader Reader
	vhost  string
	lock   *amqp091.Lock
	// used is the memory of the earlier reads, which the broker frees slowly.
	used int64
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

// Read returns the backup's messages for the queue from number from up to number to, and
// all that the queue holds. Of a stream it reads only the place where those messages belong.
// It returns a [RefusedError] in place of a read that [safety.Decide] or the broker refuses.
func (s *Session) Read(ctx context.Context, t *plan.Tally, from, to int64) (read Contents, err error) {
	d := &digester{seed: maphash.MakeSeed(), isAMQP10: t.OverAMQP10(), inStream: t.TargetType() == config.Stream}
	var facts safety.Facts
	if !d.inStream {
		facts = s.reader.facts(ctx, t, max(0, s.reader.MaxHeldBytes-s.used))
		if refusal := plan.ReadRefusal(facts); refusal != "" {
			return read, RefusedError(refusal)
		}
	}
	// The backup is read first, so that slow storage does not lengthen the hold.
	if read.Expected, err = s.reader.digestBackup(ctx, t.Queue, from, to, d); err != nil {
		return read, err
	}
	if d.inStream {
		err = s.digestStream(ctx, t.Target, t.Progress.Existing+from, d, &read)
	} else {
		err = s.digestQueue(ctx, facts, d, &read)
	}
	switch _, refused := errors.AsType[reason.Reason](err); {
	case refused, errors.Is(err, broker.ErrDenied):
		return read, RefusedError(err.Error())
	case err != nil:
		s.Close() // The connection may be broken, or still hold messages.
		return read, fmt.Errorf("read back queue %s: %w", t.Target, err)
	}
	read.Reordered = d.sawPriority && (t.TargetType() == config.Quorum || facts.Queue.Prioritized)
	return read, nil
}

// facts has budget as the headroom, if the broker's cannot be measured.
func (r Reader) facts(ctx context.Context, t *plan.Tally, budget int64) safety.Facts {
	facts := r.Work.ReadFacts(t)
	facts.Headroom = &safety.Headroom{Free: budget, Ceiling: budget}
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

func (r Reader) digestBackup(ctx context.Context, q *plan.Queue, from, to int64, d *digester) ([]uint64, error) {
	digests, address := make([]uint64, 0, to-from), route.NewAddress(q, r.Mode)
	for editor, err := range r.Source.Messages(ctx, q, from, to) {
		if err != nil {
			return nil, err
		}
		address.Apply(&editor.Message)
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
	verdict := safety.Decide(facts)
	if facts.AMQP10 && !verdict.Method.AMQP10 {
		return RefusedError("the queue can be read only by basic.get, which AMQP 1.0 lacks")
	}
	return s.holdQueue(ctx, facts, verdict, d, read)
}

func (s *Session) holdQueue(ctx context.Context, facts safety.Facts, verdict safety.Verdict, d *digester, read *Contents) error {
	read.Found = make([]uint64, 0, facts.State.Ready)
	var cost int64
	options := hold.Options{Method: verdict.Method, MeanSize: facts.MeanSize}
	result, err := hold.Read(ctx, s.lock.Conn(), facts.Queue.Queue, facts.State, options, func(delivery hold.Delivery) error {
		// The estimate knew only the backup's messages. A quorum queue's cost does not grow with its bodies.
		if facts.Queue.Type == config.Classic {
			if cost += facts.Version.HoldCost(facts.Queue.Queue, 1, max(1, int64(len(delivery.Body)))); cost > facts.Headroom.Free {
				return errOverEstimate
			}
		}
		digest, err := d.digest(delivery.Message)
		read.Found, read.Returns = append(read.Found, digest), max(read.Returns, delivery.Returns+1)
		if read.Depth++; delivery.Redelivered {
			read.Redelivered = read.Depth
		}
		return err
	})
	s.used += max(cost, verdict.MemoryCost)
	if result.Rotated {
		read.Notes = append(read.Notes, "the read was cut off, so the queue's first messages have gone behind later ones")
	}
	if result.Republished > 0 {
		read.Notes = append(read.Notes, terminal.Count(result.Republished, "message")+" had no delivery left, and moved to the end of the queue when it was read")
	}
	if result.Dropped > 0 {
		return fmt.Errorf("%w, and %d of them could not be published back: %s", ErrDropped, result.Dropped, result.Failure.Error())
	}
	return err
}

// digestStream reads over AMQP 0-9-1, after the first skip messages. It takes one message more than expected, if there is one.
func (s *Session) digestStream(ctx context.Context, stream plan.QueueName, skip int64, d *digester, read *Contents) error {
	s.Close() // The user may be allowed few connections.
	conn, err := s.reader.Client.Dial(ctx, stream.Vhost)
	if err != nil {
		return err
	}
	defer conn.Close()
	last, err := conn.StreamEnd(ctx, stream.Name)
	if err != nil || last < 0 {
		return err
	}
	first, err := conn.StreamStart(ctx, stream.Name)
	read.Depth = last - first + 1
	if first += skip; err != nil || first > last {
		return err
	}
	return conn.ReadStream(ctx, stream.Name, first, min(last, first+int64(len(read.Expected))), 0, func(_ int64, m *message.Message) error {
		digest, err := d.digest(m)
		read.Found = append(read.Found, digest)
		return err
	})
}
