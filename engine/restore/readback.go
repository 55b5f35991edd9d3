package restore

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/hold"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// verifyContent reads a queue back, leaving it as it was, and finds each of the
// backup's messages in it. Where that read could do harm, it notes why instead.
func (r *restore) verifyContent(ctx context.Context, t *transfer) error {
	if t.Messages == 0 {
		t.report.Verified = config.VerifyContent
		return nil
	}
	version, err := broker.ParseVersion(r.plan.Target.Version)
	if err != nil {
		return err
	}
	facts := r.readBackFacts(ctx, t, version)
	if obstacle := r.readBackObstacle(t, facts); obstacle != "" {
		t.note("its content was not read back, as %s", obstacle)
		return nil
	}
	d := &digester{seed: maphash.MakeSeed()}
	// The backup is read first, so that slow storage does not lengthen the hold.
	expected, err := r.digestBackup(ctx, t, d)
	if err != nil {
		return err
	}
	found, err := r.digestQueue(ctx, facts, d)
	switch _, refused := errors.AsType[reason.Reason](err); {
	case refused, errors.Is(err, broker.ErrDenied):
		t.note("its content was not read back: %v", err)
		return nil
	case err != nil:
		return fmt.Errorf("read queue %s back: %w", t.Target, err)
	}
	// A queue that orders by priority may interleave ours with what it held.
	reordered := d.sawPriority && (t.TargetType() == config.Quorum || t.Rules.Queue.Arguments.Has("x-max-priority"))
	if reordered {
		slices.Sort(expected)
		slices.Sort(found)
	}
	if matched := matchInOrder(expected, found); matched < len(expected) {
		which := fmt.Sprintf("message %d of %d", matched+1, len(expected))
		if reordered {
			which = "a message"
		}
		return fmt.Errorf("queue %s does not hold %s as the backup has it; find what changed the queue, "+
			"then delete it and run the job again", t.Target, which)
	}
	t.report.Verified = config.VerifyContent
	return nil
}

func (r *restore) readBackFacts(ctx context.Context, t *transfer, version broker.Version) safety.Facts {
	client := r.target.Endpoint.Management
	facts := safety.Facts{
		Version: version, Queue: t.Rules.Reader(version), MeanSize: t.Bytes() / t.Messages,
		State:    broker.QueueState{Ready: t.Found.Ready, Consumers: t.Found.Consumers},
		Headroom: &safety.Headroom{Free: r.job.Backup.MaxHeldBytes, Ceiling: r.job.Backup.MaxHeldBytes},
	}
	facts.Queue.Vhost, facts.Queue.Name = t.Target.Vhost, t.Target.Name
	if r.plan.Work.Vhosts[t.Target.Vhost].Topology == nil {
		return facts
	}
	if nodes, err := client.Memory(ctx); err == nil && len(nodes) > 0 {
		fullest := management.Fullest(nodes)
		facts.Headroom = &safety.Headroom{Free: fullest.Headroom(), Ceiling: fullest.Usable(), Node: fullest.Node}
	}
	if facts.NeedsMachineVersion() {
		// Without it, the rules of the older machine apply.
		facts.MachineVersion, _ = client.MachineVersion(ctx, t.Target.Vhost, t.Target.Name)
	}
	return facts
}

// readBackObstacle says why a queue must not be read back, if it must not.
func (r *restore) readBackObstacle(t *transfer, facts safety.Facts) string {
	switch {
	case facts.Queue.Type == config.Stream:
		return "a stream converts what is sent to it over AMQP 0-9-1"
	case t.Found.Consumers > 0:
		return "consumers are attached"
	case r.plan.Work.Vhosts[t.Target.Vhost].Topology == nil:
		return "its type and delivery limit cannot be learned without management access"
	case facts.Queue.Limited && t.Progress.Existing > 0:
		facts.Queue.LimitDoubt = "how many deliveries its older messages have used is unknown"
	}
	if refusal := safety.Decide(facts).Refusal; refusal != nil {
		return refusal.Cause
	}
	return ""
}

// digestQueue decides once more, with what only a connection can tell.
func (r *restore) digestQueue(ctx context.Context, facts safety.Facts, d *digester) ([]uint64, error) {
	// A backup that ran meanwhile would find the queue empty.
	lock := r.target.Endpoint.NewLock(facts.Queue.Vhost)
	defer lock.Release()
	switch err := r.awaitLock(ctx, lock, facts.Queue.Vhost); {
	case errors.Is(err, amqp091.ErrNoLock):
		facts.NoLock = err
	case err != nil:
		return nil, err
	}
	conn := lock.Conn()
	if facts.Queue.Limited && facts.NoLock == nil {
		facts.NoRescue = hold.CheckRescue(ctx, conn, facts.Queue.Name)
	}
	verdict := safety.Decide(facts)
	if verdict.Refusal != nil {
		return nil, verdict.Refusal.Code.Because("%s", verdict.Refusal.Cause)
	}
	found := make([]uint64, 0, facts.State.Ready)
	options := hold.Options{Method: verdict.Method, MeanSize: facts.MeanSize}
	_, err := hold.Read(ctx, conn, facts.Queue.Queue, facts.State, options, func(delivery hold.Delivery) error {
		digest, err := d.of(delivery.Message)
		found = append(found, digest)
		return err
	})
	return found, err
}

func (r *restore) digestBackup(ctx context.Context, t *transfer, d *digester) ([]uint64, error) {
	digests := make([]uint64, 0, t.Messages)
	for editor, err := range r.records.Messages(ctx, t.Queue, 0, t.Messages) {
		if err != nil {
			return nil, err
		}
		digest, err := d.of(&editor.Message)
		if err != nil {
			return nil, err
		}
		digests = append(digests, digest)
	}
	return digests, nil
}

// matchInOrder returns how many of expected, from the first, are in found in
// that order. Found may also have older messages, and repeats after a kill.
func matchInOrder(expected, found []uint64) (matched int) {
	for _, digest := range found {
		if matched < len(expected) && digest == expected[matched] {
			matched++
		}
	}
	return matched
}

// digester sums up a message's body and properties, but for what a broker
// changes on the way: its counters, BCC, and the order of headers.
type digester struct {
	seed        maphash.Seed
	sawPriority bool
	headers     content.Table
	scratch     []byte
}

func (d *digester) of(m *message.Message) (uint64, error) {
	properties, err := content.Parse(m.Properties)
	if err != nil {
		return 0, err
	}
	d.sawPriority = d.sawPriority || properties.Has(content.Priority)
	d.headers = properties.RemoveCounters(d.headers)
	var headers uint64
	for name, value := range properties.Headers().All() {
		if string(name) != "BCC" {
			d.scratch = value.Append(append(append(d.scratch[:0], byte(len(name))), name...))
			headers += maphash.Bytes(d.seed, d.scratch)
		}
	}
	properties.Remove(content.Headers)
	d.scratch = properties.Append(d.scratch[:0])
	return maphash.Comparable(d.seed, [...]uint64{headers, maphash.Bytes(d.seed, d.scratch), maphash.Bytes(d.seed, m.Body)}), nil
}
