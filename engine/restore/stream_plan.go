package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp10"
	"terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

const streamPortRemedy = "enable the rabbitmq_stream plugin and check target.stream_port"

// streamPortTimeout is how long a failed call to the stream port is repeated.
const streamPortTimeout = 6 * time.Second

func isTransient(err error) bool {
	return errors.Is(err, broker.ErrUnavailable) || errors.Is(err, broker.ErrConnectionLost)
}

// retry repeats a call to the stream port whose failure may pass.
func retry(ctx context.Context, call func() error) error {
	for deadline := time.Now().Add(streamPortTimeout); ; {
		if err := call(); !isTransient(err) || time.Now().After(deadline) {
			return err
		}
		if err := wait.For(ctx, recountInterval); err != nil {
			return err
		}
	}
}

func (r *restore) streamClient(vhost string) *stream.Client {
	return stream.NewClient(r.target.endpoint, vhost, r.observer.Log())
}

// doorClient is for questions that any vhost can answer.
func (r *restore) doorClient() *stream.Client {
	if r.target.door == nil {
		return r.streamClient(r.target.endpoint.Vhost)
	}
	return r.streamClient(r.target.door.name)
}

// streamPortFault says why the target's stream port cannot be used, if it
// cannot. It is dialled once, and only for a job that has a stream to fill.
func (r *restore) streamPortFault(ctx context.Context) error {
	r.target.streamPort.Do(func() {
		probe := func() error { return r.doorClient().Probe(ctx) }
		err := probe()
		if isTransient(err) && slices.ContainsFunc(r.transfers, func(t *transfer) bool { return t.queue.Protocol == archive.OverStream }) {
			// Entries would be converted, with loss, so one failure is not enough.
			err = retry(ctx, probe)
		}
		// With no vhost open to us yet, a refusal is the most that the port can answer.
		if r.target.door != nil || !isClosedVhost(err) {
			r.target.streamPortFault = err
		}
	})
	return r.target.streamPortFault
}

// streamDepth is how many offsets a stream spans now, which is its messages and
// the few that stored offsets take up. A passive declare lags by seconds.
func (r *restore) streamDepth(ctx context.Context, conn *broker.Conn, t *transfer) (broker.QueueState, error) {
	state, err := conn.Inspect(ctx, t.Target.Name)
	if err != nil {
		return state, err
	}
	if r.streamPortFault(ctx) == nil {
		switch span, err := r.streamClient(t.Target.Vhost).Span(ctx, t.Target.Name); {
		case err == nil:
			state.Ready = span
			return state, nil
		case errors.Is(err, broker.ErrNotFound) && r.target.vhosts[t.Target.Vhost].after == nil:
			// Its type was taken from the backup, and it is there, but not as a stream.
			t.rules.Queue.Type = config.Classic
			return conn.Depth(ctx, t.Target.Name)
		case !errors.Is(err, broker.ErrDenied) && !errors.Is(err, broker.ErrNoReplica):
			return state, err
		}
	}
	if state.Ready == 0 && t.progress.Confirmed == 0 {
		// Where it can be read, this shows a stream that was filled a moment ago.
		if end, err := conn.StreamEnd(ctx, t.Target.Name); err == nil {
			state.Ready = end + 1
		}
	}
	return state, context.Cause(ctx)
}

// recallStream asks a stream how many entries it has from this job, which it
// knows better than the checkpoint. It reports whether the stream is a new and
// empty one, in place of the one that the job began.
func (r *restore) recallStream(ctx context.Context, t *transfer) (recreated bool, _ error) {
	unrecorded := !t.started && r.journal.job.Behind && t.queue.Protocol == archive.OverStream
	if t.presence != present || t.targetType() != config.Stream || !t.progress.Numbered && !unrecorded || r.streamPortFault(ctx) != nil {
		return false, context.Cause(ctx)
	}
	stored, err := r.streamClient(t.Target.Vhost).Sequence(ctx, t.Target.Name, r.publisherName(t))
	switch {
	case errors.Is(err, broker.ErrDenied):
		return false, nil // The check of rights says so, if they are still needed.
	case err != nil:
		return false, fmt.Errorf("look at stream %s: %w", t.Target, err)
	case unrecorded && stored > 0:
		t.started, t.progress = true, queueProgress{Numbered: true, Existing: r.journal.job.Existing[t.key()]}
	case stored == 0 && t.state.Ready == 0:
		return t.progress.Confirmed+t.progress.Existing > 0, nil
	case stored < t.progress.Confirmed && t.remaining() > 0:
		r.refuse("", describeReplaced(t, stored), replacedRemedy)
		t.presence = unusable
	}
	return false, nil
}

const replacedRemedy = "delete it to restore it from the start, or add to it with --restart and on_nonempty_queue: append"

func describeReplaced(t *transfer, stored int64) string {
	return fmt.Sprintf("stream %s has had %d of the %d entries that were confirmed, so it is not the one that this job began",
		t.Target, stored, t.progress.Confirmed)
}

// planStreams decides which transfers go over the stream protocol, and says
// what the others lose.
func (r *restore) planStreams(ctx context.Context, transfers []*transfer) error {
	converted := map[string][]QueueName{}
	var reasons []string
	var fromQueues, keepingUserIDs []QueueName
	for _, t := range transfers {
		if t.queue.Protocol != archive.OverStream {
			if t.targetType() == config.Stream && t.Type != config.Stream {
				fromQueues = append(fromQueues, t.Target)
			}
			continue
		}
		reason, err := r.whyConverted(ctx, t)
		switch {
		case err != nil:
			return err
		case reason == "":
			t.progress.Numbered = true
			if r.settings.UserID == config.UserIDDrop && len(t.distinct(func(p *part) []string { return p.UserIDs })) > 0 {
				keepingUserIDs = append(keepingUserIDs, t.Target)
			}
			if err := r.checkStreamRights(ctx, t); err != nil {
				return err
			}
		case t.progress.Numbered:
			r.refuse("target.stream_port", fmt.Sprintf("the restore of stream %s began over the stream protocol, but now %s", t.Target, reason), "")
		default:
			if converted[reason] == nil {
				reasons = append(reasons, reason)
			}
			converted[reason] = append(converted[reason], t.Target)
		}
	}
	for _, reason := range reasons {
		r.warnOf(converted[reason], "converted to AMQP 0-9-1, as "+reason+". That loses consumers' offsets and, where entries have them: "+
			strings.Join(amqp10.AnyLoss.Descriptions(), "; ")+". It concerns")
	}
	r.warnOf(fromQueues, "a stream drops headers that are tables or arrays unless named x-..., turns byte arrays into strings, "+
		"and refuses decimal headers; these get a queue's messages")
	r.warnOf(keepingUserIDs, "user_id: drop has no effect on streams, whose entries are restored byte for byte")
	return nil
}

// whyConverted says why a stream's entries cannot be restored as they are, if they cannot.
func (r *restore) whyConverted(ctx context.Context, t *transfer) (string, error) {
	switch {
	case t.targetType() != config.Stream:
		return "the target is not a stream", nil
	case r.settings.PublishMode == config.PublishReplay:
		return "publish_mode is replay", nil
	case t.started && !t.progress.Numbered:
		return "an earlier run began that way", nil
	}
	if fault := r.streamPortFault(ctx); fault != nil {
		return fmt.Sprintf("the stream protocol is out of reach (%v; %s)", fault, streamPortRemedy), context.Cause(ctx)
	}
	if size := t.largestMessage(); size > r.target.largestEntry {
		switch takes, err := r.doorClient().Takes(ctx, size); {
		case isClosedVhost(err):
			r.skip(fmt.Sprintf("whether the target's stream.frame_max fits the entries of %s, as no vhost can be opened yet", t.Source))
		case err != nil:
			return "", err
		case !takes:
			return fmt.Sprintf("an entry of %d bytes does not fit the target's stream.frame_max (raise that in rabbitmq.conf)", size), nil
		default:
			r.target.largestEntry = size
		}
	}
	return "", nil
}

func (r *restore) checkStreamRights(ctx context.Context, t *transfer) error {
	v, allowed := r.target.vhosts[t.Target.Vhost], true
	switch p := v.permission; {
	case p != nil:
		allowed = v.after.Permits(p.Write, t.Target.Name) && v.after.Permits(p.Read, t.Target.Name)
	case t.presence == present:
		// A publisher that sends nothing leaves no trace.
		publisher, err := r.streamClient(v.name).NewPublisher(ctx, t.Target.Name, trialName, 0)
		if err == nil {
			publisher.Close()
		} else if errors.Is(err, stream.ErrBlocked) {
			r.skip(fmt.Sprintf("the right to publish to stream %s, while the target has a disk alarm", t.Target))
		} else if allowed, err = permitted(err); err != nil {
			return err
		}
	}
	if !allowed {
		r.refuse("target.amqp_url", fmt.Sprintf("user %q lacks read or write permission on stream %s", v.user, t.Target), "grant both")
	}
	return nil
}

// warnOfStreamCaveats repeats what the backup knew it lacked.
func (r *restore) warnOfStreamCaveats(t *transfer) {
	if t.queue.Stream != nil {
		for _, caveat := range t.queue.Stream.Caveats() {
			r.warn("stream %s: %s", t.Source, caveat)
		}
	}
}
