package provider

import (
	"context"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/remote"
)

type manifestQuery struct {
	reference
	queryTimeouts
}

type manifestResults struct {
	identity
	manifestSummary

	Status            string                 `json:"status"              doc:"complete, partial, or running for a continuous backup."`
	FormatVersion     int                    `json:"format_version"      doc:"The version of the stored format; 0 for a backup by the original tool."`
	BackupToolVersion string                 `json:"backup_tool_version" doc:"The release that took the backup."`
	AllLabels         map[string]string      `json:"all_labels"          doc:"The labels that the backup has."`
	HasDefinitions    bool                   `json:"has_definitions"     doc:"Whether the backup holds definitions."`
	Warnings          []string               `json:"warnings"            doc:"The warnings of the job that took the backup, including the texts in lacks and in each queue's effects."`
	UnreadVhosts      []manifest.UnreadVhost `json:"unread_vhosts" doc:"The virtual hosts that the backup could not access, each with the reason. They make the backup partial."`
	Queues            []listedQueue          `json:"queues"              doc:"The backup's queues, sorted."`
	Journal           *journalCoverage       `json:"journal" doc:"What this cycle's journal covers; rabbitmqbackup_status has all cycles. Null if there is no journal."`
}

type listedQueue struct {
	capturedQueue

	Protocol       string `json:"protocol" doc:"How the queue was read: amqp-0-9-1, amqp-1-0 or stream."`
	UnchangedSince string `json:"unchanged_since" doc:"The id of the backup that read this quorum queue, if the queue had not changed since and was not read again."`
}

func newListedQueue(q manifest.Queue) listedQueue {
	return listedQueue{capturedQueue: newCapturedQueue(q), Protocol: string(q.Protocol), UnchangedSince: q.UnchangedSince}
}

const manifestDescription = "The manifest of one backup, named by its id or as the latest with some labels. It needs no broker and no key."

func readManifest(ctx context.Context, c *client, q manifestQuery) (manifestResults, error) {
	stored, err := call(ctx, c, remote.Describe, q.job(c.settings.job()))
	if err != nil {
		return manifestResults{}, err
	}
	m := stored.Manifest
	return manifestResults{
		identity: identify(stored.ID, stored.Checksum), manifestSummary: summarize(m),
		Status: string(m.Status), FormatVersion: m.FormatVersion, BackupToolVersion: m.BackupToolVersion,
		AllLabels: m.Labels, HasDefinitions: m.Definitions != nil, UnreadVhosts: m.UnreadVhosts,
		Warnings: slices.Concat(each(m.Lacks, reason.Reason.Error), m.Effects(), m.Warnings, m.Notes),
		Queues:   each(m.Queues, newListedQueue),
		Journal:  newJournalCoverage(timeline.SummaryOf(m)),
	}, nil
}
