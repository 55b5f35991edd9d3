package engine

import (
	"context"
	"errors"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/event"
)

// DiffRequest names two backups in the job's storage, each as for [Describe].
type DiffRequest struct {
	Job           config.Job
	Before, After string
}

// Differences are what changed from one backup to another. They hold no secret.
type Differences struct {
	Before Compared `json:"before"`
	After  Compared `json:"after"`
	// Definitions is nil if they could not be compared. Caveats then says why.
	Definitions []definitions.Difference `json:"definitions"`
	Depths      []manifest.DepthChange   `json:"depths"`
	// Caveats say what was not compared, and what may differ for another reason than a change on the broker.
	Caveats []string `json:"caveats,omitempty"`
}

// Compared is one of the two backups.
type Compared struct {
	ID            string          `json:"backup_id"`
	Status        manifest.Status `json:"status"`
	CreatedAt     int64           `json:"created_at"`
	TotalQueues   int             `json:"total_queues"`
	TotalMessages int64           `json:"total_messages"`
}

// Diff compares the definitions and the depths of two backups. Depths need no private key.
func Diff(ctx context.Context, req DiffRequest, observer event.Observer) (*Differences, error) {
	var backups [2]*archive.Backup
	for i, id := range []string{req.Before, req.After} {
		var err error
		req.Job.BackupID = id
		if backups[i], err = Describe(ctx, req.Job, observer); err != nil {
			return nil, err
		}
	}
	before, after := backups[0], backups[1]
	d := &Differences{
		Before: compared(before), After: compared(after),
		Depths: manifest.DiffDepths(before.Manifest, after.Manifest), Caveats: diffCaveats(before, after),
	}
	var documents [2]*definitions.Document
	for i, stored := range backups {
		var err error
		switch documents[i], err = readDefinitions(ctx, stored); {
		case err == nil:
		case stored.Manifest.Definitions == nil, errors.Is(err, segment.ErrKey) && req.Job.Encryption.Identity == "":
			d.Caveats = append(d.Caveats, "the definitions are not compared: "+err.Error())
			return d, nil
		default:
			return nil, err
		}
	}
	d.Definitions = definitions.Diff(documents[0], documents[1])
	return d, nil
}

func compared(stored *archive.Backup) Compared {
	m := stored.Manifest
	return Compared{ID: stored.ID, Status: m.Status, CreatedAt: m.CreatedAt, TotalQueues: len(m.Queues), TotalMessages: m.TotalMessages}
}

func diffCaveats(before, after *archive.Backup) (caveats []string) {
	old, recent := before.Manifest, after.Manifest
	if old.SourceCluster != recent.SourceCluster {
		caveats = append(caveats, fmt.Sprintf("the backups are of different clusters, %q and %q", old.SourceCluster, recent.SourceCluster))
	}
	if config.Fingerprint(old.Selection) != config.Fingerprint(recent.Selection) {
		caveats = append(caveats, "the backups select different queues, so what one of them lacks may still have been on the broker")
	}
	for _, stored := range []*archive.Backup{before, after} {
		for _, vhost := range stored.Manifest.UnreadVhosts {
			caveats = append(caveats, fmt.Sprintf("backup %q did not capture %s", stored.ID, vhost))
		}
		for _, lack := range stored.Manifest.Lacks {
			caveats = append(caveats, fmt.Sprintf("backup %q is partial: %s", stored.ID, lack.Text))
		}
	}
	return caveats
}
