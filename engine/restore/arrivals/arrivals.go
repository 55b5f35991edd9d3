// Package arrivals finds out what an earlier run got into its queues beyond its
// checkpoint, so that a resumed restore does not send those messages again.
//
// Only a message that is seen in its queue is skipped. Whatever else happens,
// such as a publish that arrives late, can cause a duplicate and never a loss.
package arrivals

import (
	"context"
	"errors"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/restore/inspect"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/progress"
	"terraform-provider-rabbitmqbackup/engine/restore/readback"
	"terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

const (
	// The broker goes on with what a dead connection had sent. It is taken to
	// be done when no queue has grown for quietTime.
	quietTime    = 500 * time.Millisecond
	quietTimeout = 10 * time.Second
	alarmPoll    = time.Second
)

// Job is what [Find] needs beside the queues.
type Job struct {
	Reader readback.Reader
	// Pool has the Counter's connections.
	Pool       *amqp091.Pool
	Counter    *inspect.Counter
	Checkpoint *progress.Checkpoint
	Settings   plan.Settings
	// Report has its queues in the same order.
	Report *report.Report
}

// finding is what is known of one queue that was in doubt.
type finding struct {
	tally *plan.Tally
	line  *report.Queue
	// needsRead is false if the count or the plan has settled what is sent.
	needsRead bool
	// seen is the depth that the read showed.
	seen int64
	// doubt is why messages may be sent twice, if any may.
	doubt string
	// rotated means that the queue's messages have left the backup's order.
	rotated bool
}

// Find replaces each queue that is [plan.Queue.InDoubt] by a copy that starts after
// the messages which have arrived. It records that in the checkpoint and the report.
func Find(ctx context.Context, job Job, queues []*plan.Queue) error {
	defer warnOfRepeats(job.Report)
	var findings []*finding
	var tallies []*plan.Tally
	for i, q := range queues {
		if q.InDoubt && q.Pending() && !q.Start.ViaStreamProtocol {
			queues[i] = new(*q)
			tallies = append(tallies, queues[i].Tally())
			findings = append(findings, &finding{tally: tallies[len(tallies)-1], line: &job.Report.Queues[i]})
		}
	}
	if len(findings) == 0 {
		return nil
	}
	defer job.Pool.Close()
	if err := examine(ctx, job, findings, tallies); err != nil {
		return fmt.Errorf("find what an earlier run has sent: %w. Run the same job again to resume the restore", err)
	}
	var settled []*plan.Queue
	var rotated []plan.QueueName
	for _, f := range findings {
		if err := f.record(ctx, job); err != nil {
			return err
		}
		if settled = append(settled, f.tally.Queue); f.rotated {
			rotated = append(rotated, f.tally.Target)
		}
	}
	if len(rotated) > 0 {
		job.Report.Warn("in these queues the first messages have gone behind later ones, because a read was cut off or a consumer returned them. " +
			"If their order matters, delete the queues and run the job again: " + plan.Enumerate(rotated))
	}
	if problems := plan.CheckRoom(job.Reader.Work, job.Settings, settled); len(problems) > 0 {
		return fmt.Errorf("the restore stopped before it published any message:%s", plan.Bullets(problems))
	}
	return nil
}

// warnOfRepeats includes what earlier runs have repeated, since a run that is killed leaves no report.
func warnOfRepeats(r *report.Report) {
	var repeating []plan.QueueName
	for _, line := range r.Queues {
		if line.MaybeTwice > 0 {
			repeating = append(repeating, line.Target)
		}
	}
	if len(repeating) > 0 {
		r.Warn("these queues may have some messages twice: " + plan.Enumerate(repeating))
	}
}

func examine(ctx context.Context, job Job, findings []*finding, tallies []*plan.Tally) error {
	work := job.Reader.Work
	if err := awaitQuiet(ctx, job, tallies); err != nil {
		return err
	}
	for _, f := range findings {
		if !f.tally.GotNoMore() {
			f.doubt = work.WhyUnreadable(f.tally)
			f.needsRead = f.doubt == ""
		}
	}
	findings = plan.Filter(findings, func(f *finding) bool { return f.needsRead })
	if len(findings) == 0 {
		return nil
	}
	if err := readAll(ctx, job, findings); err != nil {
		return err
	}
	if err := job.Counter.Count(ctx, tallies); err != nil {
		return err
	}
	for _, f := range findings {
		if f.doubt == "" && f.tally.Found.Ready > f.seen {
			f.doubt = "messages were still arriving when the queue was read"
		}
	}
	return nil
}

// awaitQuiet counts the queues until they have stopped growing. Another publisher may keep them from that.
func awaitQuiet(ctx context.Context, job Job, tallies []*plan.Tally) error {
	if err := awaitNoAlarm(ctx, job.Reader); err != nil {
		return err
	}
	var depths map[*plan.Tally]int64
	_, err := wait.Until(ctx, quietTimeout, quietTime, func() (quiet bool, err error) {
		err = job.Counter.Count(ctx, tallies)
		before := depths
		depths, quiet = map[*plan.Tally]int64{}, before != nil
		for _, t := range tallies {
			depths[t], quiet = t.Found.Ready, quiet && t.Found.Ready <= before[t]
		}
		return quiet, err
	})
	return err
}

// awaitNoAlarm is needed because a broker in alarm leaves a dead connection's messages
// unread, and takes them when the alarm clears. Publishing would wait as long.
func awaitNoAlarm(ctx context.Context, reader readback.Reader) error {
	if reader.Client.Management == nil {
		return nil // No queue will be read.
	}
	for announced := false; ; announced = true {
		if alarms, err := reader.Client.Management.Alarms(ctx); err != nil || len(alarms) == 0 {
			return context.Cause(ctx)
		}
		if !announced {
			reader.Log.WarnContext(ctx, "blocked by an alarm on the target. The restore continues when the alarm clears")
		}
		if err := wait.For(ctx, alarmPoll); err != nil {
			return err
		}
	}
}

func readAll(ctx context.Context, job Job, findings []*finding) error {
	// A read uses a delivery even if this process dies in it, so it is recorded first.
	for _, f := range findings {
		ahead := f.tally.Progress
		ahead.Reads++
		if err := job.Checkpoint.SaveQueue(ctx, f.tally.Key(), ahead); err != nil {
			return err
		}
	}
	if err := job.Checkpoint.Sync(ctx); err != nil {
		return err
	}
	job.Pool.Close() // The user may be allowed few connections.
	session := job.Reader.NewSession()
	defer session.Close()
	for _, f := range findings {
		job.Reader.Log.InfoContext(ctx, "reading the queue to find what an earlier run has sent", "vhost", f.tally.Target.Vhost, "queue", f.tally.Target.Name)
		if err := f.read(ctx, session, job.Reader.Work.MostInDoubt(f.tally.Queue)); err != nil {
			return err
		}
	}
	return nil
}

// read fails on what another try may mend, since a duplicate cannot be taken back.
func (f *finding) read(ctx context.Context, session *readback.Session, inDoubt int64) error {
	t, start := f.tally, &f.tally.Progress
	// The messages beyond those that can have been sent show whether another client publishes the same ones.
	from, to := int64(0), min(t.Messages, max(start.Confirmed, t.Found.Ready-start.Existing)+2*plan.DuplicateBound)
	e := evidence{existing: start.Existing, inDoubt: inDoubt, byPosition: start.Appended || start.Existing > 0}
	if t.TargetType() == config.Stream {
		// A stream can be of any length, and is read from any place.
		from, e.existing, e.byPosition = max(0, start.Confirmed-plan.DuplicateBound), 0, true
	}
	contents, err := session.Read(ctx, t, from, to)
	f.line.Note(contents.Notes...)
	if contents.Found != nil {
		start.Reads = max(start.Reads+1, contents.Returns)
	}
	isTransient := errors.Is(err, broker.ErrConnectionLost) || errors.Is(err, broker.ErrUnavailable)
	switch refusal, refused := errors.AsType[readback.RefusedError](err); {
	case errors.Is(err, readback.ErrDropped):
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case refused:
		f.doubt = refusal.Error()
	case isTransient, err != nil && contents.Expected == nil:
		return err
	case err != nil:
		f.doubt = "the read failed: " + err.Error()
	default:
		e.Contents, e.confirmed = contents, start.Confirmed-from
		arrived, doubt := e.arrived()
		start.Confirmed, f.doubt, f.seen = from+arrived, doubt, contents.Depth
		f.rotated = t.TargetType() == config.Quorum && e.isRotated()
	}
	return nil
}

// record makes the finding the queue's start.
func (f *finding) record(ctx context.Context, job Job) error {
	t, q := f.tally, f.tally.Queue
	recognized := t.Progress.Confirmed - q.Start.Confirmed
	if repeats := job.Reader.Work.MostInDoubt(q) - recognized; f.doubt != "" && repeats > 0 {
		f.line.Note("up to " + terminal.Count(repeats, "message") + " from an earlier run may be sent twice, because " + f.doubt)
		t.Progress.MaybeTwice = min(q.Messages, t.Progress.MaybeTwice+repeats)
	}
	if t.Progress.StartedAt.IsZero() && recognized > 0 {
		// Nothing says when these messages were sent, so any TTL may have passed.
		t.Progress.StartedAt = time.Unix(0, 0).UTC()
	}
	if !q.Started && t.Progress.Appended {
		// A later run trusts this count, and must not take any of these messages for the job's.
		t.Progress.Existing = t.Found.Ready
	}
	// A quorum queue's count is low for a moment after a read.
	t.Found.Ready = max(t.Found.Ready, f.seen)
	t.Progress.AllRecorded = f.doubt == ""
	q.Start, q.Before, q.InDoubt = t.Progress, t.Found, false
	f.line.Resumed, f.line.Confirmed = q.Start.Confirmed, q.Start.Confirmed
	f.line.Recognized, f.line.MaybeTwice = recognized, q.Start.MaybeTwice
	return job.Checkpoint.SaveQueue(ctx, q.Key(), q.Start)
}
