package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive/export"
	"terraform-provider-rabbitmqbackup/engine/archive/history"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
)

// exportArrivals is [Export] for a window of a continuous backup's journal.
func exportArrivals(ctx context.Context, req ExportRequest, observer event.Observer) (export.Result, error) {
	if req.Job.ManifestChecksum != "" {
		return export.Result{}, &config.FieldError{Path: "manifest_checksum", Problem: "names one cycle, and arrived_at reads several. Remove it"}
	}
	backups, err := openArchive(ctx, req.Job)
	if err != nil {
		return export.Result{}, err
	}
	options := req.Options
	window, err := history.Open(ctx, backups, history.Request{
		ID: req.Job.BackupID, Labels: req.Job.Labels, Queues: config.Selection{Include: options.Queues, Vhosts: options.Vhosts},
		Start: options.Window.Start, End: options.Window.End, SpoolDir: options.SpoolDir, Log: observer.Log(),
	})
	if err != nil {
		return export.Result{}, err
	}
	defer window.Close()
	options.Window = manifest.Window{}
	result, err := export.Write(ctx, window.Backup, options, req.Output)
	for _, name := range slices.SortedFunc(maps.Keys(window.Accounts), timeline.Name.Compare) {
		for _, shortfall := range window.Accounts[name].Shortfalls {
			result.Warnings = append(result.Warnings, fmt.Sprintf("queue %s %s", name, shortfall.Text))
		}
	}
	return result, err
}
