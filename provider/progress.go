package provider

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/terraform-plugin-log/tflog"

	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/remote"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

const progressInterval = 2 * time.Second

// runJob is [call] for a backup or a restore. It stops a job that makes no progress
// for stall. It logs each line of progress, and passes it to show unless that is nil.
func runJob[Request, Result any](
	ctx context.Context, c *client, op remote.Call[Request, Result], req Request, stall duration, show func(line string),
) (Result, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	watchdog := time.AfterFunc(time.Duration(stall), func() {
		cancel(fmt.Errorf("the job was stopped after no progress for %v (timeouts.no_progress). Check for a broker alarm or stalled storage", stall))
	})
	defer watchdog.Stop()

	showTotals := func(t event.Totals) {
		line := fmt.Sprintf("messages: %s; queues finished: %d, under way: %d", terminal.Number(t.Messages), t.FinishedQueues, t.ActiveQueues)
		tflog.Info(ctx, "progress: "+line)
		if show != nil {
			show(line)
		}
	}
	var progress event.Progress
	var reporting sync.WaitGroup
	reporting.Go(func() {
		progress.Report(ctx, progressInterval, showTotals)
		showTotals(progress.Totals())
	})
	defer reporting.Wait()
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() {
		tflog.Info(ctx, "stopping the job: returning held messages and recording progress")
	})()

	return callWithEvents(ctx, c, op, req, func(e event.Event) {
		watchdog.Reset(time.Duration(stall))
		progress.Observe(e)
	})
}
