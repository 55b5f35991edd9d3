// Package verify checks that the target holds what it confirmed. A queue that is
// deleted, purged or trimmed says nothing to its publishers.
package verify

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/restore/inspect"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/records"
	"terraform-provider-rabbitmqbackup/engine/restore/verify/offsets"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// Job is what [Run] needs beside the queues.
type Job struct {
	Target   inspect.Target
	Counter  *inspect.Counter
	Source   records.Source
	Settings plan.Settings
	Vhosts   map[string]plan.Destination
	// Version is the target's, and Attempt is as in [plan.JobProgress].
	Version, Attempt string
	// MaxHeldBytes bounds a read-back where the broker's free memory is unknown.
	MaxHeldBytes int64
}

// Published is a queue after publishing.
type Published struct {
	Queue    *plan.Queue
	Progress plan.QueueProgress
	// SourceOffsets may be nil. A stream's offsets are then read from the backup again.
	SourceOffsets *offsets.Source
}

// Result is what verification found in one queue. Its fields are as in the report.
type Result struct {
	Found           *int64
	Verified        config.Verification
	Offsets         *offsets.Map
	Notes, Warnings []string
	Error           string
}

func (r *Result) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// Run returns a result for each queue, also beside an error. unverified are the
// queues that did not fail, but could not get the check that the job asks for.
func Run(ctx context.Context, job Job, queues []Published) (results []Result, unverified []plan.QueueName, _ error) {
	results = make([]Result, len(queues))
	var tallies []*plan.Tally
	var indexes []int
	for i, q := range queues {
		if !q.Queue.VerifiedEarlier && !q.Progress.Absent {
			tallies, indexes = append(tallies, &plan.Tally{Queue: q.Queue, Progress: q.Progress}), append(indexes, i)
		}
	}
	if err := count(ctx, job.Target, job.Counter, tallies); err != nil {
		return results, nil, fmt.Errorf("verify the restore: %w", err)
	}
	// Reading back has a connection of its own, and the user may be allowed few.
	job.Target.Pool.Close()
	var failures []error
	for n, t := range tallies {
		result := &results[indexes[n]]
		switch err := checkQueue(ctx, job, t, queues[indexes[n]].SourceOffsets, result); {
		case ctx.Err() != nil:
			return results, nil, context.Cause(ctx)
		case err != nil:
			result.Verified, result.Error = "", err.Error()
			failures = append(failures, err)
		case result.Verified != job.Settings.Verify && !t.Replayed:
			unverified = append(unverified, t.Target)
		}
	}
	if more := len(failures) - plan.MaxNames; more > 0 {
		failures = append(failures[:plan.MaxNames], fmt.Errorf("%d more queues failed verification. See the report for their names", more))
	}
	return results, unverified, errors.Join(failures...)
}

// count counts short queues a second time under the vhost's lock, since a backup may have held their messages.
func count(ctx context.Context, target inspect.Target, counter *inspect.Counter, tallies []*plan.Tally) error {
	if err := counter.Count(ctx, tallies); err != nil {
		return err
	}
	short := map[string][]*plan.Tally{}
	for _, t := range tallies {
		if t.Found.Presence == plan.Present && t.Missing() > 0 && t.TargetType() != config.Stream && !t.Replayed {
			short[t.Target.Vhost] = append(short[t.Target.Vhost], t)
		}
	}
	for vhost, tallies := range short {
		lock := target.Client.NewLock(vhost)
		err := lock.Await(ctx, logWait(target.Log, vhost))
		if err == nil || errors.Is(err, amqp091.ErrNoLock) {
			err = counter.Count(ctx, tallies)
		}
		if lock.Release(); err != nil {
			return err
		}
	}
	return counter.ExplainShortfalls(ctx, tallies)
}

func logWait(log *slog.Logger, vhost string) func() {
	return func() { log.Info("waiting for a backup to finish reading the vhost", "vhost", vhost) }
}

func checkQueue(ctx context.Context, job Job, t *plan.Tally, sourceOffsets *offsets.Source, result *Result) error {
	compare := job.Settings.Verify == config.VerifyContent
	if t.Progress.ViaStreamProtocol && t.Found.Presence == plan.Present {
		return streamCheck{
			client: job.Target.StreamClient(t.Target.Vhost), source: job.Source, tally: t, result: result,
			publisher: t.PublisherName(job.Attempt), restartWith: job.Settings.RestartWith,
		}.run(ctx, compare, sourceOffsets)
	}
	if err := checkCount(t, job.Settings.RestartWith, result); err != nil || result.Verified == "" || !compare {
		return err
	}
	return readBack{
		client: job.Target.Client, source: job.Source, log: job.Target.Log, tally: t,
		version: job.Version, maxHeldBytes: job.MaxHeldBytes, managed: job.Vhosts[t.Target.Vhost].Topology != nil,
	}.run(ctx, result)
}

func checkCount(t *plan.Tally, restartWith string, result *Result) error {
	switch {
	case t.Found.Err != nil:
		return fmt.Errorf("could not count queue %s to verify it: %w. Fix that, then run the same job again", t.Target, t.Found.Err)
	case t.Found.Presence == plan.Absent && t.Messages == 0 && t.MayVanish():
		result.note("the queue has expired or deleted itself, and had no messages to restore")
		return nil
	case t.Found.Presence == plan.Absent:
		return fmt.Errorf("queue %s was deleted during the restore. Run the same job again to restore it from the start", t.Target)
	}
	result.Found = new(t.Found.Ready)
	switch missing, explanation := t.Missing(), t.Explanation(); {
	case missing > 0 && explanation == "":
		return fmt.Errorf("%s. Find what removed the messages. Then delete the queue and run the job again, or use %s", t.Shortfall(), restartWith)
	case missing > 0:
		result.note("the queue holds %s fewer than were confirmed, as %s", terminal.Count(missing, "message"), explanation)
		return nil
	case t.Replayed:
		return nil
	case missing < 0:
		result.note("the queue holds %s more than were confirmed: duplicates after a kill, or another publisher's", terminal.Count(-missing, "message"))
	}
	result.Verified = config.VerifyCount
	return nil
}
