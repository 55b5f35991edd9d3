package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup"
	"terraform-provider-rabbitmqbackup/engine/backup/journal/companion"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/config/jobfile"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

const maxVhostsShown = 20

type journalRemoveCommand struct {
	*console
	jobFlags

	journalID       string
	discardUnstored bool
}

func newJournalRemoveCommand(c *console) *cobra.Command {
	r := &journalRemoveCommand{console: c}
	cmd := &cobra.Command{
		Use:   "journal-remove --config FILE",
		Short: "Remove a journal's companion queues from the broker",
		Long: `Remove a journal's companion queues, their policy and their exchange from the broker.
What the job has stored stays, and can still be restored.

Stop the job first. Messages that have arrived since then are in the companions and not in
storage, so the command refuses to delete them unless --discard-unstored is given.
The application's own queues are never touched. The exchange rabbitmq-backup.ledger
stays, because every backup of quorum queues relies on it.`,
		Example: `  rabbitmq-backup journal-remove --config journal.yaml --dry-run
  rabbitmq-backup journal-remove --config journal.yaml --discard-unstored`,
		Args: onlyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error { return r.run(cmd.Context()) },
	}
	r.addTo(cmd, "use this `ID` instead of the file's", "list what would be removed; change nothing")
	cmd.Flags().StringVar(&r.journalID, "journal-id", "", "remove the journal with this `ID` in its queues' names, for a job whose storage is gone")
	cmd.Flags().BoolVar(&r.discardUnstored, "discard-unstored", false, "also delete companions that hold messages")
	return cmd
}

func (r *journalRemoveCommand) run(ctx context.Context) error {
	file, err := r.readFile()
	if err != nil {
		return err
	}
	return addLineNumbers(file, r.call(ctx, func(ctx context.Context, observer event.Observer) error {
		removal, err := engine.RemoveJournal(ctx, engine.RemoveJournalRequest{
			Job: file.Job, JournalID: r.journalID, RemovalOptions: backup.RemovalOptions{DryRun: r.dryRun, DiscardUnstored: r.discardUnstored},
		}, observer)
		if removal == nil {
			return err
		}
		return errors.Join(err, r.format.print(r.stdout, removal, removalPage(removal).Print))
	}))
}

func (r *journalRemoveCommand) readFile() (*jobfile.File, error) {
	if r.journalID == "" {
		return r.readJob(r.console)
	}
	if r.backupID != "" {
		return nil, usagef("--backup-id and --journal-id both name a journal. Pass one of them")
	}
	if _, err := companion.ParseID(r.journalID); err != nil {
		return nil, usagef("--journal-id: %w", err)
	}
	return r.readJobFile(r.configPath, jobfile.Options{
		Unused: keysExcept("source"), Variables: []string{"source"}, Prepare: func(job *config.Job) error { return job.ValidateSource() },
	})
}

func removalPage(r *companion.Removal) *terminal.Page {
	page := new(terminal.Page)
	objects, unstored := "On the broker", "Not stored"
	switch {
	case len(r.Objects) == 0:
		page.Linef("Journal %s has nothing in the vhosts that the user may enter.", r.ID)
	case r.Removed:
		page.Linef("Journal %s is removed from the broker. What it has stored stays.", r.ID)
		objects, unstored = "Removed", "Discarded"
	default:
		page.Linef("Journal %s was not removed.", r.ID)
	}
	page.List(objects, texts(r.Objects))
	var lines []string
	for _, u := range r.Unstored {
		lines = append(lines, manifest.AboutQueue(u.Vhost, u.Queue, terminal.Count(u.Messages, "message")))
	}
	page.List(unstored, lines)
	stays := texts(r.OtherJournals)
	if len(r.LedgerVhosts) > 0 {
		stays = append(stays, fmt.Sprintf("exchange %q and its bindings to quorum queues, in %s. They route no messages. They count the deliveries "+
			"that all backups have used, so that no backup takes a message past its delivery limit. Delete the exchange only if no backup will read the vhost again",
			broker.LedgerExchange, strings.Join(config.Capped(vhostNames(r.LedgerVhosts), maxVhostsShown), ", ")))
	}
	page.List("Stays on the broker", stays)
	return page
}

func vhostNames(vhosts []string) (names []string) {
	for _, vhost := range vhosts {
		names = append(names, fmt.Sprintf("vhost %q", vhost))
	}
	return names
}

func texts[T fmt.Stringer](things []T) []string {
	lines := make([]string, len(things))
	for i, thing := range things {
		lines[i] = thing.String()
	}
	return lines
}
