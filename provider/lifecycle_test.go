package provider_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestOnlyDeleteOnDestroyDeletesABackup(t *testing.T) {
	t.Parallel()
	s := newSite(t, oldTerraformRemote)
	s.fill("orders", testbed.Classic, 3)
	s.configure(backupBlock(namedFirst))
	s.apply().succeeds()

	s.configure(backupBlock(`backup_id = "second"`, "delete_on_destroy = true"))
	s.apply().plans("replace " + theBackup)
	s.stores("first", "second")

	s.configure(backupBlock(`backup_id = "third"`, "delete_on_destroy = true", block("lifecycle", "create_before_destroy = true")))
	s.apply().plans("replace " + theBackup)
	s.stores("first", "third")

	// The new resource adopts the backup that the old one would delete.
	s.apply("-replace="+theBackup).succeeds().warns("not deleted", "adopted")
	s.stores("first", "third")

	s.apply("-destroy").succeeds()
	s.stores("first")
}

// fillPartlyReadable declares "orders", and "fragile", which no backup may read.
func (s *site) fillPartlyReadable() {
	s.t.Helper()
	s.fill("orders", testbed.Classic, 3)
	s.source.Declare(s.t, "fragile", testbed.Quorum, map[string]any{"x-delivery-limit": 1})
	s.source.Fill(s.t, "fragile", 2)
}

func TestAPartialBackupFailsUntilItIsAllowed(t *testing.T) {
	t.Parallel()
	s := newSite(t, openTofuRemote)
	s.fillPartlyReadable()

	s.configure(backupBlock(namedFirst))
	s.apply().warns("will not read", `"fragile"`).fails("partial", `"fragile"`, "allow_partial = true")
	if s.attributes(theBackup) != nil {
		t.Error("the failed backup is in the state")
	}

	s.source.Fill(t, "orders", 1)
	s.configure(backupBlock(namedFirst, "allow_partial = true"))
	s.apply().plans("create "+theBackup).warns("Backup adopted").warns("partial", `"fragile"`)
	s.has(theBackup, `{"status": "partial", "total_messages": 3}`)
	s.source.DrainInOrder(t, "fragile", 2)
}

func TestAPartialBackupUnderAGeneratedIDIsAdoptedOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, terraformRemote)
	s.fillPartlyReadable()
	s.configure(backupBlock())
	s.apply().warns("the apply will fail").fails("partial", "allow_partial = true")

	s.source.Fill(t, "orders", 1)
	s.moveMachine()
	s.configure(backupBlock("allow_partial = true"))
	note, yesterday := s.glob(".refused/*")[0], time.Now().Add(-25*time.Hour)
	s.must(os.Chtimes(note, yesterday, yesterday))
	s.plan().succeeds().warns("will read", "4 ready")
	s.must(os.Chtimes(note, time.Now(), time.Now()))
	s.apply().succeeds().warns("Backup adopted")
	s.has(theBackup, `{"status": "partial", "total_messages": 3}`)
	s.stores(s.text(theBackup, "id"))

	s.apply("-replace=" + theBackup).succeeds()
	s.has(theBackup, `{"status": "partial", "total_messages": 4}`)
}

func TestAVhostThatCannotBeAccessedMakesTheBackupPartial(t *testing.T) {
	t.Parallel()
	s := newSite(t, openTofuRemote)
	s.fill("orders", testbed.Classic, 3)
	user := s.source.User(t, testbed.FullAccess, "monitoring")
	s.set("SOURCE_AMQP_URL", s.source.URLFor(user))
	s.set("SOURCE_MANAGEMENT_USERNAME", user.Name)
	s.set("SOURCE_MANAGEMENT_PASSWORD", user.Password)
	everything := func(lines ...string) string { return block(`resource "rabbitmqbackup_backup" "it"`, lines...) }

	s.configure(everything(namedFirst))
	s.apply().warns("will not read", `vhost "/"`, "set_permissions").fails("partial", `vhost "/"`, "queues.vhosts")

	accepted := everything(namedFirst, "allow_partial = true")
	s.configure(accepted, restoreBlock(namedFirst))
	s.plan().fails(`did not capture vhost "/"`, "allow_partial")
	s.configure(accepted, restoreBlock(fromBackup, "queues = { vhosts = [VHOST] }"),
		block(`data "rabbitmqbackup_manifest" "it"`, namedFirst),
		block(`output "unread"`, `value = contains(data.rabbitmqbackup_manifest.it.unread_vhosts[*].name, "/")`))
	s.apply().succeeds()
	s.outputs("unread", "true")
	s.target.DrainInOrder(t, "orders", 3)
}

func TestPruneKeepsTheNewestCompleteBackup(t *testing.T) {
	t.Parallel()
	s := newSite(t, terraformRemote)
	s.fill("orders", testbed.Classic, 1)
	s.fill("events", testbed.Stream, 3)
	s.set("SOURCE_STREAM_PORT", fmt.Sprint(s.source.Broker.StreamPort))
	take := func(id, schedule, after string) string {
		return block(fmt.Sprintf(`resource "rabbitmqbackup_backup" %q`, id), fmt.Sprintf("backup_id = %q", id),
			fmt.Sprintf("labels = { schedule = %q }", schedule), "incremental = true", "queues = { vhosts = [VHOST] }", "depends_on = ["+after+"]")
	}
	s.configure(take("a", "nightly", ""), take("b", "weekly", "rabbitmqbackup_backup.a"), take("c", "nightly", "rabbitmqbackup_backup.b"),
		take("d", "weekly", "rabbitmqbackup_backup.c"))
	s.apply().succeeds()
	s.loseState()

	prune := func(ids string) string { return block(`resource "rabbitmqbackup_prune" "it"`, "backup_ids = "+ids) }
	s.configure(prune(`["a", "c"]`))
	s.plan().fails(`"c" cannot be deleted: it is the newest complete backup`, "at backup_ids =")

	s.configure(prune(`["b", "gone"]`),
		block(`data "rabbitmqbackup_backups" "all"`, "keep_last = 1"),
		block(`data "rabbitmqbackup_backups" "nightly"`, "keep_daily = 7", `labels = { schedule = "nightly" }`),
		block(`data "rabbitmqbackup_backups" "partial"`, `status = "partial"`))
	listed, before := s.executorExpires(), s.storedBytes("b")
	s.apply().succeeds().warns("not in storage", `"gone"`)
	s.has("data.rabbitmqbackup_backups.all", `{"ids": ["d", "c", "b", "a"], "expired_ids": ["a", "b"]}`)
	s.has("data.rabbitmqbackup_backups.all", `{"expired_ids": `+listed+`}`)
	s.has("data.rabbitmqbackup_backups.nightly", `{"ids": ["c", "a"]}`)
	s.has("data.rabbitmqbackup_backups.partial", `{"ids": [], "expired_ids": []}`)
	shared := s.storedBytes("b")
	if shared == 0 || shared >= before {
		t.Errorf("%d of the deleted backup's %d bytes are left, want those of the stream", shared, before)
	}
	s.has("rabbitmqbackup_prune.it", fmt.Sprintf(`{"deleted_ids": ["b"], "freed_bytes": %d, "shared_bytes": %d, "doubtful_bytes": 0}`, before-shared, shared))
	s.stores("a", "c", "d")

	s.loseState()
	s.must(os.RemoveAll(filepath.Join(s.storage, "c", "queues")))
	s.configure(block(`data "rabbitmqbackup_backups" "all"`, "keep_last = 1"))
	s.plan().fails(`older than "c" were kept`, "Take a new backup first")
	s.configure(block(`data "rabbitmqbackup_backups" "all"`))
	s.apply().succeeds()
	s.has("data.rabbitmqbackup_backups.all", `{"ids": ["d", "c", "a"], "expired_ids": []}`)
}

// storedBytes returns the size of the files in a backup's folder.
func (s *site) storedBytes(id string) (size int64) {
	s.t.Helper()
	store, err := filesystem.New(s.storage)
	s.must(err)
	for object, err := range store.List(s.t.Context(), id+"/") {
		s.must(err)
		size += object.Size
	}
	return size
}

// executorExpires returns, as JSON, the ids that the executor's prune would delete to keep the last one.
func (s *site) executorExpires() string {
	s.t.Helper()
	output, err := exec.CommandContext(s.t.Context(), testbed.Executor.Path(s.t),
		"prune", "--path", s.storage, "--keep-last", "1", "--format", "json").Output()
	s.must(err)
	var result struct{ Expired json.RawMessage }
	s.must(json.Unmarshal(output, &result))
	return string(result.Expired)
}

func TestTheActionBacksUpWithProgressAndNoState(t *testing.T) {
	t.Parallel()
	onEach(t, func(t *testing.T, v variant) {
		t.Helper()
		s := newSite(t, v)
		s.fill("orders", testbed.Classic, 7)
		s.configure(block(`action "rabbitmqbackup_backup" "now"`, block("config", namedFirst, "queues = { vhosts = [VHOST] }")))
		invoked := s.apply("-invoke=action.rabbitmqbackup_backup.now").succeeds()
		for _, line := range []string{"messages: 7; queues finished: 1", checksumOf(s.files()["first/manifest.json"])} {
			if !strings.Contains(invoked.output, line) {
				t.Errorf("no progress with %q in:\n%s", line, invoked.output)
			}
		}
		if resources := s.state().Resources; len(resources) > 0 {
			t.Errorf("the action left %v in the state", resources)
		}
		s.source.DrainInOrder(t, "orders", 7)
	}, terraform, terraformRemote)
}
