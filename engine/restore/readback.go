package restore

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/content"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
)

var errBeingBackedUp = errors.New("a backup is reading the vhost")

// verifyContent reads a queue back, leaving it as it was, and finds each of the
// backup's messages in it. Where that read could do harm, it notes why instead.
func (r *restore) verifyContent(ctx context.Context, t *transfer) error {
	if t.Messages == 0 {
		t.report.Verified = config.VerifyContent
		return nil
	}
	queue := t.rules.Reader(r.target.version)
	if obstacle := r.readBackObstacle(ctx, t, queue); obstacle != "" {
		t.note("its content was not read back, as %s", obstacle)
		return nil
	}
	d := &digester{seed: maphash.MakeSeed()}
	// The backup is read first, so that slow storage does not lengthen the hold.
	expected, err := r.digestBackup(ctx, t, d)
	if err != nil {
		return err
	}
	found := make([]uint64, 0, t.state.Ready)
	err = r.target.pool.Use(ctx, t.Target.Vhost, func(conn *broker.Conn) error {
		// A backup that ran meanwhile would find the queue empty.
		if err := conn.Lock(ctx); errors.Is(err, broker.ErrExclusive) {
			return errBeingBackedUp
		}
		options := broker.ReadOptions{MeanSize: t.bytes() / t.Messages}
		_, err := conn.ReadQueue(ctx, queue, t.state, options, func(delivery broker.Delivery) error {
			digest, err := d.of(delivery.Message)
			found = append(found, digest)
			return err
		})
		return err
	})
	switch {
	case errors.Is(err, errBeingBackedUp), errors.Is(err, broker.ErrDenied):
		t.note("its content was not read back: %v", err)
		return nil
	case err != nil:
		return fmt.Errorf("read queue %s back: %w", t.Target, err)
	}
	// A queue that orders by priority may interleave ours with what it held.
	reordered := d.sawPriority && (t.targetType() == config.Quorum || t.rules.Queue.Arguments.Has("x-max-priority"))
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

// readBackObstacle says why a queue must not be read back, if it must not.
func (r *restore) readBackObstacle(ctx context.Context, t *transfer, queue broker.Queue) string {
	switch {
	case queue.Type == config.Stream:
		return "a stream converts what is sent to it over AMQP 0-9-1"
	case t.state.Consumers > 0:
		return "consumers are attached"
	case r.target.vhosts[t.Target.Vhost].after == nil:
		return "its type and delivery limit cannot be learned without management access"
	case queue.Limited && queue.DeliveryLimit < broker.LeastDeliveryLimit:
		return "that would use up its delivery limit"
	case queue.Limited && t.progress.Existing > 0:
		return "its older messages may be near their delivery limit"
	case r.target.version.HoldCost(queue, t.state.Ready, t.bytes()/t.Messages) > r.headroom(ctx):
		return "holding its messages could raise a memory alarm on the target"
	}
	return ""
}

// headroom is the memory that the fullest node can spare, or a cautious guess.
func (r *restore) headroom(ctx context.Context) int64 {
	nodes, err := r.target.endpoint.Management.Memory(ctx)
	if err != nil || len(nodes) == 0 {
		return r.job.Backup.MaxHeldBytes
	}
	return management.Fullest(nodes).Headroom()
}

func (r *restore) digestBackup(ctx context.Context, t *transfer, d *digester) ([]uint64, error) {
	records := r.newFeed(ctx, t, 0)
	defer records.close()
	editor := r.newEditor(t, new(Delivery))
	digests := make([]uint64, t.Messages)
	for i := range digests {
		record, err := records.next(neverIdle)
		if err == nil {
			err = editor.load(record)
		}
		if err == nil {
			digests[i], err = d.of(&editor.message)
		}
		if err != nil {
			return nil, err
		}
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

func (d *digester) of(m *broker.Message) (uint64, error) {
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
