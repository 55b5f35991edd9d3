package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// A backup is one that the executor has taken.
type backup struct {
	id    string
	items int
	// settings are those that every job on this backup shares.
	settings testbed.Settings
}

func (t *trial) brokerSettings() testbed.Settings { return cmp.Or(t.route, t.broker.Broker).Settings() }

func (t *trial) diskPath() string { return filepath.Join(t.dir, "backups") }

func (t *trial) disk() testbed.Settings {
	return testbed.Settings{"backend": "filesystem", "path": t.diskPath()}
}

func (t *trial) clearDisk() { t.do(func() error { return os.RemoveAll(t.diskPath()) }) }

// source selects the trial's vhost.
func (t *trial) source() testbed.Settings {
	source := t.brokerSettings()
	source["queues"] = testbed.Settings{"vhosts": []string{t.vhost}}
	return source
}

// backUp times a backup of the trial's vhost: to disk and with default settings, but for overrides.
func (t *trial) backUp(step string, items int, overrides testbed.Settings) backup {
	b := backup{id: testbed.UniqueName("backup"), items: items, settings: testbed.Settings{"storage": t.disk()}}
	maps.Copy(b.settings, overrides)
	// In a series of its own, a backup reads a quorum queue even if that has not changed.
	t.executor(step, b, testbed.Settings{"mode": "backup", "source": t.source(), "labels": testbed.Settings{"run": b.id}}, "backup")
	delete(b.settings, "backup")
	return b
}

// restore first reads what is on disk into the page cache, as the baselines have their frames in memory.
func (t *trial) restore(b backup) {
	t.do(func() error { return readFiles(t.dir, hashBytes) })
	t.executor("restore", b, testbed.Settings{"mode": "restore", "target": t.brokerSettings()}, "restore")
}

// plan times the dry run of a restore into a vhost that does not exist.
func (t *trial) plan(step string, b backup) {
	restore := testbed.Settings{"dry_run": true, "vhost_mapping": t.elsewhere()}
	t.executor(step, b, testbed.Settings{"mode": "restore", "target": t.brokerSettings(), "restore": restore}, "restore")
}

func (t *trial) elsewhere() map[string]string { return map[string]string{t.vhost: "elsewhere"} }

// inspect times a verb that needs no broker.
func (t *trial) inspect(step string, b backup, args ...string) {
	t.executor(step, b, testbed.Settings{}, args...)
}

func (t *trial) executor(step string, b backup, job testbed.Settings, args ...string) {
	maps.Copy(job, b.settings)
	job["backup_id"] = b.id
	t.do(func() error {
		cmd, err := testbed.ExecutorCommand(t.ctx, t.dir, job, args...)
		if err != nil {
			return err
		}
		t.command(step, b.items, cmd)
		return t.err
	})
}

// readBack times the verbs that read a whole backup from disk, and their baseline.
func (t *trial) readBack(b backup) {
	t.within("stored", func() {
		t.decompress("bare", b.items, filepath.Join(t.diskPath(), b.id))
		t.inspect("validate", b, "validate", "--deep", "--backup-id", b.id)
		if t.wants("export") {
			t.inspect("export", b, "export", "--backup-id", b.id)
		}
	})
}

func (s *scenario) compareReadBack() {
	const against = "decompress and hash"
	s.compare("validate", "stored/validate", speed, atLeast(0.8), against, "stored/bare")
	s.compare("export", "stored/export", speed, target{}, against, "stored/bare")
}

// terraform times the CLI in a new workspace that has one resource of the given type.
func (t *trial) terraform(step string, items int, resourceType string, resource testbed.Settings, args ...string) {
	t.do(func() error {
		config, err := json.Marshal(testbed.Settings{
			"provider": testbed.Settings{"rabbitmqbackup": testbed.Settings{
				"source_broker": t.brokerSettings(), "target_broker": t.brokerSettings(), "storage": t.disk(),
			}},
			"resource": testbed.Settings{resourceType: testbed.Settings{"bench": resource}},
		})
		if err != nil {
			return err
		}
		w, err := testbed.OpenWorkspace(t.ctx, testbed.Terraform, filepath.Join(t.dir, testbed.UniqueName("workspace")))
		if err != nil {
			return fmt.Errorf("open a workspace: %w", err)
		}
		if err := w.Write("main.tf.json", string(config)); err != nil {
			return err
		}
		t.command(step, items, w.Command(t.ctx, append(args, "-no-color")...))
		return t.err
	})
}
