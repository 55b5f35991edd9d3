package main

import (
	"testing"

	"github.com/spf13/cobra"
)

func TestMessagesNameSettingsAsTheyAreGiven(t *testing.T) {
	flags := addBackupFlags(new(cobra.Command))
	flags.addIdentityFlag(flags.cmd)
	addRestoreFlags(flags.settingFlags)
	withoutFile := wordingWithoutFile(flags.names, variablesOf("target"))
	for text, want := range map[string]string{
		"Set allow_partial: true to restore it":                 "Set --allow-partial to restore it",
		"set backup_id to its id and allow_partial to true":     "set --backup-id to its id and --allow-partial",
		"use queue_mapping, or set on_nonempty_queue: append.":  "use --queue-mapping, or set --on-nonempty-queue append.",
		"set restore_definitions: false":                        "set --restore-definitions=false",
		"set time_window_start: 2027-01-02T03:04:05.6Z, or not": "set --since 2027-01-02T03:04:05.6Z, or not",
		"restore.time_window_end: is before time_window_start":  "--until: is before --since",
		"leave it out with restore.queues.exclude.":             "leave it out with --exclude-queue.",
		"target.amqp_url: is missing. Check stream_port":        "RABBITMQBACKUP_TARGET_AMQP_URL: is missing. Check RABBITMQBACKUP_TARGET_STREAM_PORT",
		"set restore_links to restore it":                       "set restore.restore_links (in a --config file) to restore it",
		"could not verify the user_id: set user_id: drop":       "could not verify the user_id: set --user-id drop",
		`queue "as_of" in /tmp/as_of has backup_id=as_of`:       `queue "as_of" in /tmp/as_of has backup_id=as_of`,
		"Use encryption.identity to give the key":               "Use --identity to give the key",
	} {
		if got := withoutFile.apply(text); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	got := wordingWithFile(flags.names).apply("line 3: encryption.identity: is bad. Use encryption.identity, or as_of")
	if want := "line 3: encryption.identity: is bad. Use --identity FILE or encryption.identity, or as_of"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
