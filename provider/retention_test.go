package provider_test

import (
	"log/slog"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// markInUse does what a restore on another machine would.
func markInUse(t *testing.T, s *site, id string) (release func()) {
	t.Helper()
	store, err := filesystem.New(s.storage)
	s.must(err)
	backups, err := archive.New(store, config.Encryption{})
	s.must(err)
	backup, err := backups.Find(t.Context(), id)
	s.must(err)
	release, err = backup.MarkInUse(t.Context(), slog.Default())
	s.must(err)
	return release
}

func TestKeepRulesAndDestroyKeepLastCopiesAndBackupsInUse(t *testing.T) {
	t.Parallel()
	s := newSite(t, terraformRemote)
	s.fillPartlyReadable()
	s.fill("audit", testbed.Classic, 1)
	s.configure(backupBlock(namedFirst, "allow_partial = true"))
	s.apply().succeeds()

	_, err := s.source.Channel(t).QueueDelete("audit", false, false, false)
	s.must(err)
	s.source.Declare(t, "audit", testbed.Quorum, map[string]any{"x-delivery-limit": 1})
	s.source.Fill(t, "audit", 1)
	s.configure(backupBlock(`backup_id = "second"`, "allow_partial = true", "delete_on_destroy = true"),
		block(`data "rabbitmqbackup_backups" "all"`, "keep_last = 1", "depends_on = ["+theBackup+"]"),
		block(`output "kept"`, "value = { for k in data.rabbitmqbackup_backups.all.kept : k.backup_id => k.code }"))
	s.apply().succeeds()
	s.has("data.rabbitmqbackup_backups.all", `{"ids": ["second", "first"], "expired_ids": []}`)
	s.outputs("kept", `{"first": "last_copy"}`)

	release := markInUse(t, s, "second")
	s.apply("-destroy").fails("a restore is using it")
	s.stores("first", "second")
	release()
	s.apply("-destroy").succeeds()
	s.stores("first")
}
