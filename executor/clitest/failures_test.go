package clitest

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestFailuresGiveOneErrorAndLeaveTheSourceWhole(t *testing.T) {
	t.Parallel()
	const messages = 50
	_, source := withOrders(t, messages)
	for name, fail := range map[string]func(*shell) *process{
		"wrong management password": func(s *shell) *process {
			s.export("SOURCE_PASSWORD", "not-"+testbed.Password)
			return s.run("backup -c backup.yaml", 1, "password")
		},
		"wrong AMQP password": func(s *shell) *process {
			s.write("backup.yaml", strings.Replace(backupYAML, ":${SOURCE_PASSWORD}", ":not-${SOURCE_PASSWORD}", 1))
			return s.run("backup -c backup.yaml", 1, "password")
		},
		"unreachable broker": func(s *shell) *process {
			address := testbed.Addr(testbed.FreePort(s.t))
			s.export("SOURCE_ADDRESS", address)
			return s.run("backup -c backup.yaml", 1, address, "refused")
		},
		"unreachable management API": func(s *shell) *process {
			address := testbed.Addr(testbed.FreePort(s.t))
			s.export("SOURCE_API", "http://"+address)
			return s.run("backup -c backup.yaml", 1, address, "refused")
		},
		"misspelt queue": func(s *shell) *process {
			s.write("backup.yaml", backupYAML+"    include: [ordres]\n")
			return s.run("backup -c backup.yaml", 2, `line 12: source.queues.include: found no queue "ordres"; did you mean "orders"?`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t)
			s.use("SOURCE", source)
			s.write("backup.yaml", backupYAML)
			fail(s).wantOneError()
			wantEqual(t, "manifests", s.glob("backups/*/manifest.json"), nil)
			source.WaitDepth(t, "orders", messages)
		})
	}
	source.DrainInOrder(t, "orders", messages)
}

// A limit on file size fails a write half-way, as a full disk does, and needs no privileges.
func TestFullDiskLeavesTheSourceWholeAndARerunCompletes(t *testing.T) {
	t.Parallel()
	const messages = 2000
	s, source := withOrders(t, 0)
	source.Declare(t, "large", testbed.Quorum, nil)
	source.Publish(t, "", "large", messages, testbed.Numbered(0, 2048))
	s.write("backup.yaml", backupYAML+"backup: {compression: none}\n")

	s.startProgram("/bin/sh", "-c", `ulimit -f 1024 && exec "$0" backup -c backup.yaml`, testbed.Executor.Path(t)).
		wait(1, "file too large").wantOneError()
	wantEqual(t, "manifests", s.glob("backups/*/manifest.json"), nil)
	s.run("list -p backups", 0, "unfinished")
	source.WaitDepth(t, "large", messages)

	s.run("backup -c backup.yaml", 0, "complete: 2,000 messages")
	source.DrainInOrder(t, "large", messages)
}

func TestMissingBackupIsNamedAndReported(t *testing.T) {
	t.Parallel()
	s, _ := withOrders(t, 1)
	target := s.newTarget()
	s.run("backup -c backup.yaml", 0)
	for _, verb := range []string{"describe", "validate", "export"} {
		s.run(verb+" -p backups -b frist", 1, `"frist"`).wantOneError()
	}
	s.run("restore -c restore.yaml -b frist --report report.json", 1, `"frist"`)
	saved := decode[report](t, s.read("report.json"))
	wantText(t, saved.Error, `"frist"`)
	wantEqual(t, "queues", s.queuesIn(target), nil)
}

func TestDamagedSegmentIsFoundAndNeverPublished(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 100)
	target := s.newTarget()
	taken := s.backUp(backupYAML, "")
	key := taken.Queues[0].Segments[0].Key
	segment := []byte(s.read("backups/first/" + key))
	segment[len(segment)/2] ^= 1
	s.write("backups/first/"+key, string(segment))

	s.run("validate -p backups -b first", 0, "is valid")
	s.run("validate -p backups -b first --deep", 1, "NOT valid", key).wantOneError()
	s.write("kept.jsonl", "earlier")
	s.run("export -p backups -b first -o kept.jsonl", 1, key).wantOneError()
	wantEqual(t, "earlier export", s.read("kept.jsonl"), "earlier")
	s.run("restore -c restore.yaml --report report.txt", 1, key).wantOneError()
	wantText(t, s.read("report.txt"), "failed", key, taken.Checksum)
	wantEqual(t, "restored messages", target.Depth(t, "orders"), 0)
	source.DrainInOrder(t, "orders", 100)
}

func TestAVhostThatCannotBeAccessedExitsWithThree(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 5)
	s.login("SOURCE", source.User(t, testbed.FullAccess, "monitoring"))
	everything, _, _ := strings.Cut(backupYAML, "  queues:")
	s.write("backup.yaml", everything)

	s.run("backup -c backup.yaml --dry-run", 3, "Would not be read", `vhost "/"`, "set_permissions", "would be partial")
	s.run("backup -c backup.yaml", 3, "is partial: 5 messages", `vhost "/"`, "source.queues.vhosts")
	s.run("describe -p backups -b first", 0, "partial", `vhost "/"`)
}

func TestPartialBackupExitsWithThree(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 5)
	source.Declare(t, "fragile", testbed.Quorum, amqp.Table{"x-delivery-limit": 1})
	source.Fill(t, "fragile", 3)
	s.write("backup.yaml", backupYAML+"offset_storage: {}\n")

	s.run("backup -c backup.yaml --dry-run", 3, "refuse", `"fragile" in vhost`)
	wantEqual(t, "files of a dry run", s.glob("*"), []string{"backup.yaml", "restore.yaml"})
	s.run("backup -c backup.yaml", 3, "is partial: 5 messages", "Not fully backed up", `"fragile" in vhost`, "1 of 2 queues")
	s.run("backup -c backup.yaml", 3, "Already finished", "under a new backup id")
	s.run("describe -p backups -b latest", 0, "partial", "unread")

	target := s.newTarget()
	s.run("restore -c restore.yaml", 1, "allow_partial")
	s.restore(restoreYAML+"  allow_partial: true\n", "")
	target.DrainInOrder(t, "orders", 5)
	source.DrainInOrder(t, "fragile", 3)
}
