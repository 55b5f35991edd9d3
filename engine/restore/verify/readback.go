package verify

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
	"terraform-provider-rabbitmqbackup/engine/message/amqp10"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/report"
)

const notReadBack = "the content was not read back: "

var errBothProtocols = errors.New("the messages are of both AMQP 0-9-1 and AMQP 1.0, and a read over either converts the others")

// readBack reads a queue, leaves it as it was, and finds each of the backup's messages in it.
type readBack struct {
	job   Job
	tally *plan.Tally
}

// run leaves a note in place of a read that would prove nothing, or that [safety.Decide] refuses.
func (r readBack) run(ctx context.Context, result *report.Queue) error {
	t := r.tally
	switch {
	case t.Messages == 0:
		result.Verified = config.VerifyContent
		return nil
	case t.TargetType() == config.Stream && t.OverAMQP10():
		result.Note(notReadBack + "a queue's messages were restored to a stream")
		return nil
	case t.TargetType() == config.Stream:
		result.Note(notReadBack + "a stream converts what is sent to it over AMQP 0-9-1")
		return nil
	case t.Found.Consumers > 0:
		result.Note(notReadBack + "consumers are attached, and may have taken messages")
		return nil
	}
	version, err := broker.ParseVersion(r.job.Plan.Target.Version)
	if err != nil {
		return err
	}
	facts := r.facts(ctx, version)
	if refusal := safety.Decide(facts).Refusal; refusal != nil {
		result.Note(notReadBack + refusal.Cause)
		return nil
	}
	d := &digester{seed: maphash.MakeSeed(), isAMQP10: t.OverAMQP10()}
	// The backup is read first, so that slow storage does not lengthen the hold.
	expected, err := r.digestBackup(ctx, d)
	if errors.Is(err, errBothProtocols) {
		result.Note(notReadBack + err.Error())
		return nil
	} else if err != nil {
		return err
	}
	found, err := r.digestQueue(ctx, facts, d)
	switch _, refused := errors.AsType[reason.Reason](err); {
	case refused, errors.Is(err, broker.ErrDenied):
		result.Note(notReadBack + err.Error())
		return nil
	case err != nil:
		return fmt.Errorf("read back queue %s: %w", t.Target, err)
	}
	// A queue that orders by priority may mix the restored messages with those it held before.
	reordered := d.sawPriority && (t.TargetType() == config.Quorum || t.Rules.Queue.Arguments.Has("x-max-priority"))
	if lost := firstMissing(expected, found, reordered); lost != "" {
		return fmt.Errorf("%s of the backup is missing or altered in queue %s. Find what changed the queue. Then %s",
			lost, t.Target, t.Redo(r.job.Settings.RestartWith, "delete the queue and run the job again"))
	}
	result.Verified = config.VerifyContent
	return nil
}

func (r readBack) facts(ctx context.Context, version broker.Version) safety.Facts {
	t := r.tally
	facts := safety.Facts{
		Version: version, Queue: t.Rules.Reader(version), MeanSize: t.Bytes / t.Messages, AMQP10: t.OverAMQP10(),
		State:    broker.QueueState{Ready: t.Found.Ready, Consumers: t.Found.Consumers},
		Headroom: &safety.Headroom{Free: r.job.MaxHeldBytes, Ceiling: r.job.MaxHeldBytes},
	}
	facts.Queue.Vhost, facts.Queue.Name = t.Target.Vhost, t.Target.Name
	if r.job.Plan.Work.Vhosts[t.Target.Vhost].Topology == nil {
		// The target's queue may be of another type than the backup's, so the type most easily harmed is assumed.
		facts.Queue.Type, facts.Queue.LimitDoubt = config.Quorum, "the job has no management access to the vhost"
		return facts
	}
	if facts.Queue.Limited && t.Progress.Existing > 0 {
		facts.Queue.LimitDoubt = "the queue has older messages, which may have used some of their deliveries"
	}
	if nodes, err := r.job.Target.Client.Management.Memory(ctx); err == nil && len(nodes) > 0 {
		fullest := management.Fullest(nodes)
		facts.Headroom = &safety.Headroom{Free: fullest.Headroom(), Ceiling: fullest.Usable(), Node: fullest.Node}
	}
	if facts.NeedsMachineVersion() {
		// If the request fails, the stricter rules of an unknown version apply.
		facts.MachineVersion, _ = r.job.Target.Client.Management.MachineVersion(ctx, t.Target.Vhost, t.Target.Name)
	}
	return facts
}

// digestQueue decides once more, with the facts that only a connection can give.
func (r readBack) digestQueue(ctx context.Context, facts safety.Facts, d *digester) ([]uint64, error) {
	// Without the lock, a backup that ran meanwhile would find the queue empty.
	lock := r.job.Target.Client.NewLock(facts.Queue.Vhost)
	defer lock.Release()
	switch err := lock.Await(ctx, logWait(r.job.Target.Log, facts.Queue.Vhost)); {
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
	if facts.AMQP10 && !verdict.Method.AMQP10 {
		return nil, reason.QueueConverted.Because("the queue can be read only by basic.get, which AMQP 1.0 lacks")
	}
	found := make([]uint64, 0, facts.State.Ready)
	options := hold.Options{Method: verdict.Method, MeanSize: facts.MeanSize}
	_, err := hold.Read(ctx, conn, facts.Queue.Queue, facts.State, options, func(delivery hold.Delivery) error {
		digest, err := d.digest(delivery.Message)
		found = append(found, digest)
		return err
	})
	return found, err
}

func (r readBack) digestBackup(ctx context.Context, d *digester) ([]uint64, error) {
	digests := make([]uint64, 0, r.tally.Messages)
	for editor, err := range r.job.Source.Messages(ctx, r.tally.Queue, 0, r.tally.Messages) {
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

// firstMissing names the first expected message that found lacks, or returns "".
// found may also have older messages, and duplicates after a kill.
func firstMissing(expected, found []uint64, anyOrder bool) string {
	if anyOrder {
		slices.Sort(expected)
		slices.Sort(found)
	}
	matched := 0
	for _, digest := range found {
		if matched < len(expected) && digest == expected[matched] {
			matched++
		}
	}
	switch {
	case matched == len(expected):
		return ""
	case anyOrder:
		return "a message"
	}
	return fmt.Sprintf("message %d of %d", matched+1, len(expected))
}

// digester hashes a message's body and properties, except what a broker
// changes on the way: its counters, BCC, and the order of headers.
type digester struct {
	seed        maphash.Seed
	isAMQP10    bool
	sawPriority bool
	headers     content.Table
	scratch     []byte
}

func (d *digester) digest(m *message.Message) (uint64, error) {
	if d.isAMQP10 != (m.Kind == message.FromAMQP10) {
		return 0, errBothProtocols
	}
	if d.isAMQP10 {
		sections := amqp10.ParseQueued(m.Body)
		_, prioritized := sections.Priority()
		d.sawPriority = d.sawPriority || prioritized
		return sections.Digest(d.seed), nil
	}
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
