package main

import (
	"context"
	"log/slog"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/terminal"
	"terraform-provider-rabbitmqbackup/executor/metrics"
)

// call makes an engine call that has logs but no progress to show.
func (c *console) call(ctx context.Context, work func(context.Context, event.Observer) error) error {
	return c.interruptible(ctx, "the running requests to end", func(ctx context.Context) error {
		return work(ctx, event.Observer{Logger: c.log()})
	})
}

// monitoredJob is a backup or a restore, to be run with progress and metrics.
type monitoredJob struct {
	config.Job

	configPath string
	// waitingFor is what an interrupt has to wait for.
	waitingFor string
	run        func(context.Context, event.Observer) (outcome, error)
}

// outcome is what the metrics need of a job's result.
type outcome struct {
	// completed is when the job's work was completed, which is in the past if an
	// earlier run did it. The zero time keeps the recorded time.
	completed time.Time
	// manifest is set if a backup was finished.
	manifest *manifest.Manifest
}

func (c *console) runJob(ctx context.Context, job monitoredJob) error {
	// A closed pipe must not kill a job that holds messages.
	signal.Ignore(syscall.SIGPIPE)

	var jobMetrics *metrics.Metrics
	if job.Metrics != nil {
		jobMetrics = metrics.New(job.Mode, filepath.Base(job.configPath), job.Backup.AllowPartialQueues)
		stop, err := c.openMetrics(ctx, jobMetrics, *job.Metrics)
		if err != nil {
			return err
		}
		defer stop()
	}

	var progress event.Progress
	stopProgress := c.showProgress(&progress)
	log := c.log()
	observer := event.Observer{Logger: log, OnEvent: func(e event.Event) {
		progress.Observe(e)
		if jobMetrics != nil {
			jobMetrics.Observe(e)
		}
		if c.verbose {
			logStep(log, e)
		}
	}}
	var result outcome
	err := c.interruptible(ctx, job.waitingFor, func(ctx context.Context) (err error) {
		result, err = job.run(ctx, observer)
		return err
	})
	stopProgress()
	if jobMetrics != nil {
		c.recordEnd(jobMetrics, job.Metrics.Textfile, result, err)
	}
	return err
}

// logStep logs the events that mark a step, and leaves out the running counts.
func logStep(log *slog.Logger, e event.Event) {
	step := func(message string, args ...any) {
		log.With("vhost", e.Vhost, "queue", e.Queue).Debug(message, args...)
	}
	switch e.Kind {
	case event.QueueStarted:
		step("queue started", "type", e.QueueType, "expected", e.Messages)
	case event.Released:
		step("messages returned", "held", terminal.Duration(e.Duration))
	case event.SegmentStored:
		step("segment stored", "messages", e.Messages, "bytes", e.Bytes)
	case event.QueueFinished:
		step("queue finished", "whole", e.Text == "")
	default:
	}
}

// openMetrics opens the text file and the port before the job starts, so that an
// error there loses no work.
func (c *console) openMetrics(ctx context.Context, jobMetrics *metrics.Metrics, settings config.Metrics) (stop func(), err error) {
	if settings.Textfile != "" {
		if err := jobMetrics.Load(settings.Textfile); err != nil {
			return nil, &config.FieldError{Path: "metrics.textfile", Problem: err.Error() + ". Choose another file"}
		}
	}
	if !settings.Enabled {
		return func() {}, nil
	}
	address, stop, err := jobMetrics.Serve(ctx, settings)
	if err != nil {
		return nil, &config.FieldError{Path: "metrics.port", Problem: err.Error() + ". Choose another port or bind_address"}
	}
	c.log().Info("serving metrics", "url", "http://"+address.String()+settings.Path)
	return stop, nil
}

func (c *console) recordEnd(jobMetrics *metrics.Metrics, textfile string, result outcome, err error) {
	if result.manifest != nil {
		jobMetrics.ObserveManifest(result.manifest)
	}
	code := exitCode(err)
	if code == exitDone && !result.completed.IsZero() {
		jobMetrics.Succeeded(result.completed)
	} else if code == exitFailed || code == exitUsage {
		jobMetrics.Failed()
	}
	jobMetrics.Ended(code)
	if textfile == "" {
		return
	}
	// The job's work is done, so this failure does not change the exit code.
	if err := jobMetrics.Save(textfile); err != nil {
		c.log().Error("could not write metrics.textfile, so it does not show this run", "cause", err)
	}
}
