package provider_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/provider"
)

func TestEngineTextsNameSettingsAsTerraformDoes(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"name the queue in backup.allow_partial_queues.":                      "name the queue in allow_partial_queues.",
		"set allow_partial: true, or use restore.queues.exclude":              "set allow_partial = true, or use queues.exclude",
		"Correct source.stream_port, or set backup.stream_enabled: false":     "Correct source_broker.stream_port, or set stream_enabled = false",
		"Name them in source.queues.vhosts, and check target.stream_port":     "Name them in queues.vhosts, and check target_broker.stream_port",
		"set on_nonempty_queue: append or publish_mode: direct-to-queue":      `set on_nonempty_queue = "append" or publish_mode = "direct-to-queue"`,
		"set time_window_start: 2027-01-04T14:02:00.000Z, which is enough":    `set time_window_start = "2027-01-04T14:02:00.000Z", which is enough`,
		`set vhost_mapping: {"a": "b"} to restore there`:                      `set vhost_mapping = {"a": "b"} to restore there`,
		"backup.stream_consumers: no stored offset was found":                 "stream_consumers: no stored offset was found",
		`the backup's queue "backup.drain" isn't in restore.queues, it's new`: `the backup's queue "backup.drain" isn't in queues, it's new`,
		"give a file that holds it with --identity":                           "give a file that holds it with Terraform's file function",
	} {
		wantEqual(t, text, want, provider.InHCL(text))
	}
	for _, text := range []string{
		`queue "say \"verify: count\"" and vhost "source.queues"`,
		"rabbitmqctl set_policy --vhost='backup.drain' 'verify: count' --priority 1",
		"open /srv/backup.drain: dial target.example.com:5672",
		"it conflicts with the target: exchange is internal, durable: true",
		"Check the backup.",
	} {
		wantEqual(t, "a text without settings", text, provider.InHCL(text))
	}
}

func TestAnErrorInASettingKeepsWhatWrapsItAndIsReportedOnce(t *testing.T) {
	t.Parallel()
	field := &config.FieldError{Path: "backup.spool_dir", Problem: "is full"}
	other := &config.FieldError{Path: "source.stream_port", Problem: "is closed"}
	var diags diag.Diagnostics
	provider.ReportError(&diags, "Backup failed", errors.Join(fmt.Errorf(`the messages are in backup "moved": %w (twice)`, field), errors.New("timed out"), other))
	var details []string
	for _, d := range diags {
		details = append(details, strings.TrimSpace(d.Detail()))
	}
	wantEqual(t, "the errors", []string{
		`the messages are in backup "moved": spool_dir: is full (twice)`, "source_broker.stream_port (in the provider block): is closed", "timed out",
	}, details)
}
