// Package verify checks that the target holds what it confirmed. A queue that is
// deleted, purged or trimmed says nothing to its publishers.
package verify

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/internal/lanes"
	"terraform-provider-rabbitmqbackup/engine/restore/inspect"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/publish"
	"terraform-provider-rabbitmqbackup/engine/restore/readback"
	"terraform-provider-rabbitmqbackup/engine/restore/records"
	"terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// Job is what [Run] needs beside the queues.
type Job struct {
	Target   inspect.Target
	Counter  *inspect.Counter
	Source   records.Source
	Settings plan.Settings
	Plan     *plan.Plan
	// Attempt is as in [plan.JobProgress].
	Attempt string
	Reader  readback.Reader
	// Warn adds to the warnings of the whole restore.
	Warn func(warnings ...string)
}

// Run checks each queue, and records the outcome in the queue's report.
func Run(ctx context.Context, job Job, queues []*publish.Result) error {
	queues = plan.Filter(queues, func(q *publish.Result) bool { return !q.VerifiedEarlier && !q.Progress.Absent })
	tallies := make([]*plan.Tally, len(queues))
	for i, q := range queues {
		tallies[i] = &q.Tally
	}
	if err := count(ctx, job.Target, job.Counter, tallies); err != nil {
		return fmt.Errorf("verify the restore: %w", err)
	}
	// Reading back has a connection of its own, and the user may be allowed few.
	job.Target.Pool.Close()
	var failures []error
	var unverified []plan.QueueName
	streams := checkStreams(ctx, job, plan.Filter(queues, isInStream))
	for _, q := range queues {
		found, checked := streams[q]
		if !checked {
			found = &outcome{err: checkQueue(ctx, job, q)}
		}
		job.Warn(found.warnings...)
		switch err := found.err; {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			q.Report.Verified, q.Report.Error = "", err.Error()
			failures = append(failures, err)
		case q.Report.Verified != job.Settings.Verify && !q.Replayed:
			unverified = append(unverified, q.Target)
		}
	}
	if len(unverified) > 0 {
		job.Warn(fmt.Sprintf("these queues were not verified by %s, for the reasons in their notes: %s", job.Settings.Verify, plan.Enumerate(unverified)))
	}
	if more := len(failures) - plan.MaxNames; more > 0 {
		failures = append(failures[:plan.MaxNames], fmt.Errorf("%d more queues failed verification. See the report for their names", more))
	}
	return errors.Join(failures...)
}

// count counts short queues a second time under the vhost's lock, since a backup may have held their messages.
func count(ctx context.Context, target inspect.Target, counter *inspect.Counter, tallies []*plan.Tally) error {
	if err := counter.Count(ctx, tallies); err != nil {
		return err
	}
	short := plan.Filter(tallies, func(t *plan.Tally) bool {
		return t.Found.Presence == plan.Present && t.Missing() > 0 && t.TargetType() != config.Stream && !t.Replayed
	})
	for vhost, tallies := range plan.ByVhost(short) {
		lock := target.Client.NewLock(vhost)
		err := lock.Await(ctx, readback.LogWait(target.Log, vhost))
		if err == nil || errors.Is(err, amqp091.ErrNoLock) {
			err = counter.Count(ctx, tallies)
		}
		if lock.Release(); err != nil {
			return err
		}
	}
	return counter.ExplainShortfalls(ctx, tallies)
}

// outcome is what the check of one queue adds to the restore's report.
type outcome struct {
	err      error
	warnings []string
}

func isInStream(q *publish.Result) bool {
	return q.Progress.ViaStreamProtocol && q.Found.Presence == plan.Present
}

// checkStreams checks small streams side by side. Queues cannot be, since reading one back takes its vhost's lock.
func checkStreams(ctx context.Context, job Job, streams []*publish.Result) map[*publish.Result]*outcome {
	outcomes, room := map[*publish.Result]*outcome{}, lanes.New(1, job.Target.Width(job.Plan.Work, 1))
	var checking sync.WaitGroup
	for _, q := range streams {
		leave, err := room.Enter(ctx, q.Bytes)
		found := &outcome{err: err}
		if outcomes[q] = found; err != nil {
			continue
		}
		check := streamCheck{job: job, queue: q, client: job.Target.StreamClient(q.Target.Vhost)}
		check.job.Warn = func(warnings ...string) { found.warnings = append(found.warnings, warnings...) }
		checking.Go(func() {
			defer leave()
			found.err = check.run(ctx, job.Settings.Verify == config.VerifyContent)
		})
	}
	checking.Wait()
	return outcomes
}

func checkQueue(ctx context.Context, job Job, q *publish.Result) error {
	compare := job.Settings.Verify == config.VerifyContent
	if err := checkCount(&q.Tally, job.Settings.RestartWith, q.Report); err != nil || q.Report.Verified == "" || !compare {
		return err
	}
	return checkContent(ctx, job, &q.Tally, q.Report)
}

func checkCount(t *plan.Tally, restartWith string, result *report.Queue) error {
	switch {
	case t.Found.Err != nil:
		return fmt.Errorf("could not count queue %s to verify it: %w. Fix that, then run the same job again", t.Target, t.Found.Err)
	case t.Found.Presence == plan.Absent && t.Messages == 0 && t.MayVanish():
		result.Note("the queue has expired or deleted itself, and had no messages to restore")
		return nil
	case t.Found.Presence == plan.Absent:
		return fmt.Errorf("queue %s was deleted during the restore. Run the same job again to restore it from the start", t.Target)
	}
	result.Found = new(t.Found.Ready)
	switch missing, explanation := t.Missing(), t.Explanation(); {
	case missing > 0 && explanation == "":
		return fmt.Errorf("%s. Find what removed the messages. Then %s",
			t.Shortfall(), t.Redo(restartWith, "delete the queue and run the job again, or use "+restartWith))
	case missing > 0:
		result.Note("the queue holds " + terminal.Count(missing, "message") + " fewer than were confirmed, as " + explanation)
		return nil
	case t.Replayed:
		return nil
	case missing < 0:
		result.Note("the queue holds " + terminal.Count(-missing, "message") + " more than were confirmed: duplicates after a kill, or another publisher's")
	}
	result.Verified = config.VerifyCount
	return nil
}
