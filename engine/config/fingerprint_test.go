package config_test

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// Stored fingerprints must still match after an upgrade, so the hashed text is pinned.
func TestFingerprintForm(t *testing.T) {
	job := jobWith(t, config.ModeBackup, `{"source":{"queues":{"include":["b","a","b"],"exclude":[]}},"labels":{}}`)
	const text = `[{"queues":{"include":["a","b"]}},{"include_definitions":true,"stop_at_current_depth":true},null,null]`
	if got, want := job.BackupFingerprint(), fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))); got != want {
		t.Errorf("fingerprint = %s, want %s", got, want)
	}
}

func TestARestoreWithoutAFilterKeepsItsFingerprint(t *testing.T) {
	const text = `[{"publish_mode":"exchange","restore_definitions":true,"time_field":"backed_up_at"}]`
	if got, want := config.Fingerprint(config.Default().Restore), fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))); got != want {
		t.Errorf("fingerprint = %s, want %s", got, want)
	}
}

func TestOnlyDefiningSettingsChangeAFingerprint(t *testing.T) {
	fingerprint := func(overlay string) string {
		job := jobWith(t, config.ModeRestore, overlay)
		return config.Fingerprint(job.BackupFingerprint(), job.Restore)
	}
	for overlay, defines := range map[string]bool{
		setting("source.amqp_url", `"amqp://app:rotated@host"`): false,
		setting("backup.compression", `"lz4"`):                  false,
		setting("restore.produce_batch_size", "1"):              false,
		setting("restore.queue_mapping", "{}"):                  false,
		setting("source.queues.min_messages", "1"):              true,
		setting("backup.include_definitions", "false"):          true,
		setting("labels.env", `""`):                             true,
		setting("restore.messages", "{}"):                       false,
		setting("restore.messages.headers.a", `""`):             true,
		setting("restore.messages.routing_keys", `[""]`):        true,
		setting("triggers.run", `"2"`):                          true,
		setting("restore.time_window_end", "0"):                 true,
		setting("restore.queue_mapping.a", `"b"`):               true,
	} {
		if changed := fingerprint(overlay) != fingerprint("{}"); changed != defines {
			t.Errorf("%s changed the fingerprint: %t, want %t", overlay, changed, defines)
		}
	}
}
