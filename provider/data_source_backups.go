package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/remote"
)

var statuses = []manifest.Status{manifest.Complete, manifest.Partial, manifest.Running, manifest.Unfinished, manifest.Unreadable}

type backupsQuery struct {
	catalog.KeepPolicy
	queryTimeouts

	Status manifest.Status `json:"status" doc:"List only backups that are complete, partial, running, unfinished or unreadable. It does not affect expired_ids."`
}

// policy returns nil if the query has no keep rule.
func (q backupsQuery) policy() *catalog.KeepPolicy {
	if !q.HasRule() {
		return nil
	}
	return &q.KeepPolicy
}

func (q backupsQuery) check() error {
	errs := []error{config.ValidateLabels(q.Labels), checkKeepRules(q.KeepPolicy)}
	if q.Status != "" && !slices.Contains(statuses, q.Status) {
		errs = append(errs, &config.FieldError{Path: "status", Problem: fmt.Sprintf("%q is not known. Use one of %q", q.Status, statuses)})
	}
	return errors.Join(errs...)
}

// checkKeepRules accepts a policy without a rule, which is not applied.
func checkKeepRules(policy catalog.KeepPolicy) error {
	if err := policy.Validate(); err != nil && policy.HasRule() {
		return &config.FieldError{Path: "keep_last, keep_daily, keep_weekly or keep_monthly", Problem: err.Error()}
	}
	return nil
}

type backupsResults struct {
	Backups     []catalogueEntry `json:"backups"     doc:"The backups that have the labels and the status, newest first."`
	IDs         []string         `json:"ids"         doc:"The ids of the listed backups, in the same order."`
	ExpiredIDs  []string         `json:"expired_ids" doc:"The backups that no keep rule keeps, oldest first; none if there is no rule. Backups listed in kept are left out."`
	Kept        []catalog.Kept   `json:"kept" doc:"The backups that stay although no keep rule keeps them, each with a text and a code: newest_complete, newest_accepted (which lacks only accepted queues), last_copy (of a queue that is incomplete in newer backups), in_use (by a restore, a copy or an incremental backup), misdated, running, unfinished, unreadable or original_tool."`
	FreedBytes  int64            `json:"freed_bytes" doc:"How much deleting expired_ids would free. Files that other backups refer to are not counted."`
	SharedBytes int64            `json:"shared_bytes" doc:"The size of the files of expired and deleted backups that would stay, because other backups refer to them."`
}

type catalogueEntry struct {
	overview

	BackupID         string            `json:"backup_id" doc:"The backup's id."`
	Status           string            `json:"status" doc:"complete, partial, running, unfinished or unreadable."`
	Labels           map[string]string `json:"labels" doc:"The labels recorded in the backup."`
	ManifestChecksum string            `json:"manifest_checksum" doc:"The SHA-256 of the backup's manifest."`
	Encrypted        bool              `json:"encrypted" doc:"Whether the segments and definitions are encrypted."`
}

const backupsDescription = "Lists the stored backups, and which have expired under a keep policy. Each series (one cluster, " +
	"selection and set of labels) is counted separately, as by the executor's `prune`. With a keep rule, it fails " +
	"if older backups would expire in favour of a newer backup that has lost a file. Without a keep rule it only lists."

func readBackups(ctx context.Context, c *client, q backupsQuery) (backupsResults, error) {
	found, err := call(ctx, c, remote.Prune, engine.PruneRequest{Job: c.settings.job(), Keep: q.policy()})
	if err != nil {
		return backupsResults{}, err
	}
	results := backupsResults{ExpiredIDs: found.Expired, Kept: found.Kept, FreedBytes: found.FreedBytes, SharedBytes: found.SharedBytes}
	for _, e := range found.Entries {
		if !e.HasLabels(q.Labels) || q.Status != "" && e.Status != q.Status {
			continue
		}
		results.IDs = append(results.IDs, e.ID)
		results.Backups = append(results.Backups, catalogueEntry{
			BackupID: e.ID, Status: string(e.Status), Labels: e.Labels, ManifestChecksum: e.ManifestChecksum, Encrypted: e.Encrypted,
			overview: overview{
				CreatedAt: timestamp(e.CreatedAt), CompletedAt: timestamp(e.CompletedAt),
				SourceCluster: e.SourceCluster, RabbitMQVersion: e.RabbitMQVersion,
				TotalQueues: e.TotalQueues, TotalMessages: e.TotalMessages, TotalBytes: e.TotalBytes, TotalSegments: e.TotalSegments,
				ReferredBytes: e.ReferredBytes, DrainedMessages: e.DrainedMessages, UnseenMessages: e.UnseenMessages, Lacks: e.Lacks,
			},
		})
	}
	return results, nil
}
