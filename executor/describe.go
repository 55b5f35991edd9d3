package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// maxHoldersShown keeps the note on a stream to one line.
const maxHoldersShown = 3

// manifestReport is a backup as JSON: its manifest's fields, and its checksum.
type manifestReport struct {
	*manifest.Manifest

	// ID is the folder's name. In a copied backup it differs from the id in the manifest.
	ID              string `json:"backup_id"`
	Checksum        string `json:"manifest_checksum"`
	AlreadyFinished bool   `json:"already_finished,omitempty"`
	// UnseenMessages is nil if the number is unknown.
	UnseenMessages *int64 `json:"unseen_messages"`
	// Referred is the part of the totals that lies in the folders of earlier backups.
	Referred manifest.Referred `json:"referred,omitzero"`
	// LastGoodCopies is only in the result of a backup.
	LastGoodCopies manifest.LastGoodCopies `json:"last_good_copies,omitempty"`
}

func newManifestReport(m *manifest.Manifest, id, checksum string) manifestReport {
	return manifestReport{Manifest: m, ID: id, Checksum: checksum, UnseenMessages: m.Unseen(), Referred: m.Referred()}
}

func newDescribeCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "describe --path URL --backup-id ID",
		Short: "Show what a backup holds",
		Example: `  rabbitmq-backup describe --path ./backups --backup-id latest
  rabbitmq-backup describe --path s3://backups/prod --backup-id 2027-q1 --format json > 2027-q1.json`,
		Args: onlyFlags,
	}
	flags, format := addBackupFlags(cmd), addFormatFlag(cmd)
	cmd.RunE = flags.run(c, func(ctx context.Context, job config.Job, observer event.Observer) error {
		stored, err := engine.Describe(ctx, job, observer)
		if err != nil {
			return err
		}
		return format.print(c.stdout, newManifestReport(stored.Manifest, stored.ID, stored.Checksum), describePage(stored).Print)
	})
	return cmd
}

func describePage(stored *archive.Backup) *terminal.Page {
	m := stored.Manifest
	definitions := "none"
	if m.Definitions != nil {
		definitions = terminal.Size(m.Definitions.SizeBytes)
	}
	encrypted := "no"
	if slices.ContainsFunc(m.Objects(), manifest.Object.Encrypted) {
		encrypted = "yes"
	}
	page := new(terminal.Page)
	page.Table([][]string{
		{"Backup", stored.ID},
		{"Status", string(m.Status)},
		{"Started", terminal.Time(m.CreatedAt)},
		{"Took", backupDuration(m)},
		{"Source", fmt.Sprintf("%s (RabbitMQ %s)", m.SourceCluster, m.RabbitMQVersion)},
		{"Labels", cmp.Or(terminal.Labels(m.Labels), "none")},
		{"Messages", terminal.Number(m.TotalMessages)},
		{"Unseen", numberIfKnown(m.Unseen())},
		{"Stored", terminal.Size(m.TotalBytes) + " in " + terminal.Count(m.TotalSegments, "segment") + referredShare(m)},
		{"Definitions", definitions},
		{"Encrypted", encrypted},
		{"Written by", programName + " " + m.BackupToolVersion},
		{"Checksum", stored.Checksum},
	})
	page.Linef("")
	page.Table(queueRows(m.Queues), 4, 5, 6)
	if m.Journal != nil {
		page.Title("Journal")
		page.Table(journalRows(m.Journal), 2)
	}
	addCaveats(page, m)
	page.List("Notes", append(readingNotes(m), m.Notes...))
	page.List("Warnings", m.Warnings)
	if m.FromOriginalTool() {
		page.List("Note", []string{"the original rabbitmq-backup wrote this backup, and only that tool can restore the messages"})
	}
	return page
}

// referredShare follows a backup's size. It is empty unless some of that is in earlier backups.
func referredShare(m *manifest.Manifest) string {
	referred := m.Referred()
	if referred.Segments == 0 {
		return ""
	}
	return fmt.Sprintf(" (%s new, %s in %s)", terminal.Size(m.TotalBytes-referred.Bytes), terminal.Size(referred.Bytes), terminal.Count(len(referred.Holders), "earlier backup"))
}

// reuseRemark says what an incremental read of a stream took from its base.
func reuseRemark(q *manifest.Queue) string {
	referred := q.Referred()
	if referred.Segments == 0 {
		return fmt.Sprintf("continues backup %q, and has its own copy of every segment", q.Stream.Base.BackupID)
	}
	return fmt.Sprintf("continues backup %q: %s stored here, and %s in the folders of %s", q.Stream.Base.BackupID,
		terminal.Count(q.MessageCount-referred.Messages, "message"), terminal.Number(referred.Messages), strings.Join(config.Capped(referred.Holders, maxHoldersShown), ", "))
}

func backupDuration(m *manifest.Manifest) string {
	if m.CompletedAt == 0 {
		return "-"
	}
	return terminal.Duration(time.Duration(m.CompletedAt-m.CreatedAt) * time.Millisecond)
}

func numberIfKnown(n *int64) string {
	if n == nil {
		return "unknown"
	}
	return terminal.Number(*n)
}

func queueRows(queues []manifest.Queue) [][]string {
	rows := [][]string{{"VHOST", "QUEUE", "TYPE", "STATUS", "MESSAGES", "SIZE", "HELD", "READ OVER"}}
	for _, q := range queues {
		var size int64
		for _, segment := range q.Segments {
			size += segment.SizeBytes
		}
		rows = append(rows, []string{
			q.Vhost, q.Name, string(q.QueueType), string(q.Status), terminal.Number(q.MessageCount), terminal.Size(size),
			terminal.Duration(time.Duration(q.HoldMillis) * time.Millisecond), protocolOf(&q),
		})
	}
	return rows
}

func protocolOf(q *manifest.Queue) string {
	if q.MessageCount == 0 {
		return "-"
	}
	return cmp.Or(string(q.Protocol), "-")
}

func journalRows(journal *manifest.Journal) [][]string {
	rows := [][]string{{"VHOST", "QUEUE", "MESSAGES", "FROM", "UNTIL", "GAPS"}}
	for _, q := range journal.Queues {
		until := terminal.Time(q.Covered.Last)
		if q.Remains {
			until += " (no longer journaled)"
		} else if q.Deleted {
			until += " (deleted)"
		}
		rows = append(rows, []string{q.Vhost, q.Name, terminal.Number(q.MessageCount), terminal.Time(q.Covered.First), until, terminal.Number(len(q.Gaps))})
	}
	return rows
}

// readingNotes says which queues were not read in the ordinary way.
func readingNotes(m *manifest.Manifest) (notes []string) {
	for _, q := range m.Queues {
		note := func(format string, args ...any) {
			notes = append(notes, manifest.AboutQueue(q.Vhost, q.Name, fmt.Sprintf(format, args...)))
		}
		if q.Status == manifest.Skipped {
			note("skipped: %s", q.Reason)
		}
		if q.RepublishedMessages > 0 && len(q.Effects) == 0 { // Older manifests have only the count.
			note("%s had no delivery left, and went to the end of the queue", terminal.Count(q.RepublishedMessages, "message"))
		}
		if q.UnchangedSince != "" {
			note("unchanged since backup %q, so it was not read again", q.UnchangedSince)
		}
		if q.Stream != nil {
			if q.Stream.Base != nil {
				note("%s", reuseRemark(&q))
			}
			for _, gap := range q.Stream.Gaps {
				note("retention removed offsets %d to %d before they were read", gap.First, gap.Last)
			}
		}
	}
	if m.ContinuedAs != "" {
		notes = append(notes, fmt.Sprintf("the continuous backup goes on as %q, when its job runs", m.ContinuedAs))
	}
	return notes
}

// addCaveats lists what a backup lacks, and what it changed on the source.
func addCaveats(page *terminal.Page, m *manifest.Manifest) {
	page.List("Drained, so this backup is the only copy", m.DrainRemarks())
	page.List("Not fully backed up", m.Shortfalls())
	page.List("Gaps in the journal", m.Journal.GapRemarks())
	page.List("Could not be read", m.UnseenRemarks())
	page.List("Effects on the source", m.Effects())
}
