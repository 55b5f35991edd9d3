package clitest

import (
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

// nowhere is a directory that not even root can create.
const nowhere = os.DevNull + "/dir"

func TestJobsSurviveAProxyThatThrottlesAndFails(t *testing.T) {
	t.Parallel()
	// An administrator imports definitions, and anyone else declares them singly.
	for _, tag := range []string{"administrator", "policymaker"} {
		t.Run(tag, func(t *testing.T) {
			t.Parallel()
			s, source := withOrders(t, 10)
			source.Exchange(t, "shop", "topic")
			source.Bind(t, "orders", "shop", "sold")
			source.Policy(t, "short", "^orders$", map[string]any{"max-length": 100})
			target := s.newTarget()
			s.login("TARGET", target.User(t, testbed.FullAccess, tag))
			for role, v := range map[string]*testbed.VHost{"SOURCE": source, "TARGET": target} {
				front := proxy.NewManagement(t, v.Broker.ManagementPort)
				front.SetRule(unsteady())
				s.export(role+"_API", front.URL())
			}

			s.run("backup -c backup.yaml", 0)
			s.run("restore -c restore.yaml", 0)
			target.Publish(t, "shop", "sold", 1, testbed.Numbered(10, 0))
			target.DrainInOrder(t, "orders", 11)
			restored := target.Definitions(t)
			wantEqual(t, "bindings and policies", []int{len(restored["bindings"].([]any)), len(restored["policies"].([]any))}, []int{1, 1})
		})
	}
}

// unsteady answers 502 to 15% of reads, and refuses each write twice.
func unsteady() proxy.Rule {
	random, writes := rand.New(rand.NewPCG(1, 1)), 0
	return func(_ int, request *http.Request) proxy.Fault {
		if request.Method != http.MethodGet {
			writes++
			return []proxy.Fault{proxy.Pass, proxy.TooManyRequests, proxy.BadGateway}[writes%3]
		}
		if random.Float64() < 0.15 {
			return proxy.BadGateway
		}
		return proxy.Pass
	}
}

func TestOnlyTheSpoolAndStorageNeedBeWritable(t *testing.T) {
	t.Parallel()
	s, _ := withOrders(t, 10)
	s.export("HOME", nowhere)
	s.export("TMPDIR", nowhere)
	const spooled = backupYAML + "backup: {spool_dir: spool}\n"
	s.run("backup -b in-memory -c "+s.file(spooled+"offset_storage: {backend: memory}\n"), 0)
	s.run("backup -c "+s.file(spooled), 0)

	target := s.newTarget()
	s.write("restore.yaml", restoreYAML+"  spool_dir: spool\n  verify: content\n")
	s.run("restore -c restore.yaml --dry-run", 0)
	s.run("restore -c restore.yaml", 0)
	s.run("restore -c restore.yaml", 1, "already finished")
	s.run("validate -c restore.yaml --deep", 0)
	target.DrainInOrder(t, "orders", 10)
}

func TestADryRunFailsWhereTheRunCouldNotWrite(t *testing.T) {
	t.Parallel()
	s, _ := withOrders(t, 10)
	s.run("backup -c backup.yaml", 0)
	target := s.newTarget()
	bothFail := func(command, yaml, remedy string) {
		t.Helper()
		s.run(command+" --dry-run -c "+s.file(yaml), 1, remedy)
		s.run(command+" -c job.yaml", 1, remedy)
	}
	bothFail("backup -b second", backupYAML+"offset_storage: {db_path: "+nowhere+"/a.db}\n", "name another file in offset_storage.db_path")
	bothFail("backup -b second", strings.Replace(backupYAML, "path: backups", "path: "+nowhere, 1), "set storage.path")
	bothFail("restore", restoreYAML+"  checkpoint_state: "+nowhere+"/a.db\n", "restore.checkpoint_state")
	bothFail("restore", restoreYAML+"  rollback_path: "+nowhere+"\n", "set rollback_path")
	s.export("HOME", nowhere)
	bothFail("restore", restoreYAML, "Set spool_dir or XDG_STATE_HOME")
	wantEqual(t, "queues on the target", s.queuesIn(target), nil)
}

func TestASuggestedCommandIsReadable(t *testing.T) {
	t.Parallel()
	wantNoText(t, newShell(t).run("import", 2, "Did you mean", "    definitions-import\n").stderr.String(), `\u00`)
}
