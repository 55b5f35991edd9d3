package clitest

import (
	"fmt"
	"strings"
	"testing"

	"filippo.io/age"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// exportBroker sets the provider's variables for one of the two brokers, with no management login.
func (s *shell) exportBroker(role string, v *testbed.VHost) {
	prefix := "RABBITMQBACKUP_" + role
	s.export(prefix+"_AMQP_URL", v.URL())
	s.export(prefix+"_MANAGEMENT_URL", v.Broker.ManagementURL())
	s.export(prefix+"_STREAM_PORT", v.Broker.StreamPort)
}

func TestRestoreWithoutAFile(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 5)
	fill(t, source, testbed.Classic, 2, "audit")
	key, err := age.GenerateHybridIdentity()
	must(t, err)
	s.write("key.txt", key.String())
	s.exportBroker("SOURCE", source)
	s.export("RABBITMQBACKUP_ENCRYPTION_RECIPIENTS", key.Recipient())
	s.run("backup -b first -c "+s.file(diskYAML+"source: {queues: {vhosts: [\"${SOURCE_VHOST}\"]}}\n"), 0, "7 messages")

	s.run("restore -p backups -b first", 2, "RABBITMQBACKUP_TARGET_AMQP_URL: is missing")
	target := s.newTarget()
	s.exportBroker("TARGET", target)
	restore := fmt.Sprintf("restore -p backups -b first --queue ord* --queue-mapping orders=again --vhost-mapping %s=%s", source.Name, target.Name)
	s.run(restore, 1, "Use --identity to give")
	s.run("restore -c restore.yaml", 1, "Use --identity FILE or encryption.identity")
	restore += " --identity key.txt"
	s.run(restore+" --since 2027-02-01T00:00:00Z --until 2027-01-01T00:00:00Z", 2, "--until: is before --since")
	s.run(restore+" --queue adit", 1, `did you mean "audit"`)
	wantNoText(t, s.run(restore+" --header customer_id=4711", 1, `no message has a header "customer_id"`).stderr.String(), "restore.messages")
	s.run(restore+" --dry-run", 0, "5 messages", `"again"`)
	s.run(restore+" --since 1 --verify content", 0, "5 of 5 messages restored", "content")

	// On one screen, a refusal is told once.
	p := s.startProgram("/bin/sh", "-c", "set -f; "+testbed.Executor.Path(t)+" "+restore+" 2>&1").wait(1, `See "Problems" above`)
	wantEqual(t, "remedies", strings.Count(p.stdout.String(), "--on-nonempty-queue append"), 1)

	s.export("RABBITMQBACKUP_STORAGE_BACKEND", "filesystem")
	s.export("RABBITMQBACKUP_STORAGE_PATH", "elsewhere")
	s.export("RABBITMQBACKUP_TARGET_AMQP_URI", "misspelt")
	s.run(restore+" --on-nonempty-queue append", 0, "not used", "RABBITMQBACKUP_STORAGE_PATH", `did you mean "RABBITMQBACKUP_TARGET_AMQP_URL"`)
	wantEqual(t, "depth", target.Depth(t, "again"), 10)
	s.export("RABBITMQBACKUP_STORAGE_PATH", "backups")
	s.run("list", 0, "first")

	s.run("definitions-export -b first --identity key.txt -o definitions.json", 0)
	s.run("definitions-import -i definitions.json --dry-run", 0, `create queue "audit"`)
	s.export("RABBITMQBACKUP_SOURCE_AMQP_URL", strings.Replace(source.URL(), testbed.Password, "wrong", 1))
	s.run("definitions-export", 1, "Check the password in RABBITMQBACKUP_SOURCE_AMQP_URL").wantOneError()
}
