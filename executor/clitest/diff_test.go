package clitest

import (
	"regexp"
	"strings"
	"testing"

	"filippo.io/age"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestStoredBackupsAreComparedSearchedAndExportedWithNoBroker(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 1200)
	identity, err := age.GenerateHybridIdentity()
	must(t, err)
	s.write("key.txt", identity.String())
	job := backupYAML + "encryption: {recipients: [" + identity.Recipient().String() + "]}\n"
	user := source.User(t, testbed.Permissions{Read: ".*"})
	fill(t, source, testbed.Classic, 2, "steady")
	s.backUp(job, "")
	source.Drain(t, "orders", 1200)
	fill(t, source, testbed.Classic, 3, "orders-eu")
	source.Bind(t, "orders-eu", "amq.topic", "sold.#")
	source.Broker.API(t, "PUT", testbed.Path("users", user.Name), map[string]any{"password": "rotated-secret", "tags": ""}, nil)
	s.backUp(job, "-b second")
	s.export("SOURCE_API", "http://"+testbed.Addr(testbed.FreePort(t)))
	wantMatch := func(line, pattern string) {
		t.Helper()
		if text := s.run(line, 0).stdout.String(); !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("%s printed:\n%s", line, text)
		}
	}

	const diff = "diff -p backups first latest --identity key.txt"
	text := s.run(diff, 0, `+ queue "orders-eu"`, `with key "sold.#"`, `~ user "`+user.Name+"\"\n      password changed\n").stdout.String()
	wantNoText(t, text, "steady")
	wantMatch(diff, `\n +1,200 +0 +-1,200 +\S+ +orders\n +- +3 +\+3 +\S+ +orders-eu\n`)
	wantEqual(t, "depths", len(decode[struct{ Depths []any }](t, s.run(diff+" -f json", 0).stdout.String()).Depths), 2)
	s.run("diff -p backups first second", 0, "no private key was given", "Definitions: not compared. Depths: 2 changes.")
	same := s.run("diff -p backups first first --identity key.txt", 0, "Definitions: 0 changes. Depths: 0 changes.")
	wantEqual(t, "lines when nothing differs", strings.Count(same.stdout.String(), "\n"), 4)
	s.run("diff -p backups first third", 1, "third").wantOneError()
	s.run("diff -p backups first", 2, "two backups")
	s.run("diff -p backups first second --label a=b", 2, "--label has no effect")

	wantMatch("list -p backups --queue orders*", `MESSAGES\nsecond .* orders +0\nsecond .* orders-eu +3\nfirst .* orders +1,200\n$`)
	wantEqual(t, "holders", s.listedIDs("-p backups --queue orders-eu"), []string{"second"})
	s.run("list -p backups --queue ordres", 0, `Did you mean "orders"?`)

	s.run("definitions-export -p backups -b second", 1, "no private key was given").wantOneError()
	s.run("definitions-export -p backups", 2, "--backup-id: is missing")
	s.run("definitions-export -c job.yaml -b second --identity key.txt -o definitions.json", 0)
	wantPrivate(t, s.path("definitions.json"))
	wantText(t, s.read("definitions.json"), "password_hash")
	target := s.newTarget()
	target.Broker.DeleteAfter(t, testbed.Path("users", user.Name))
	s.run("definitions-import -c restore.yaml -i definitions.json", 0)
	target.Publish(t, "amq.topic", "sold.out", 1, testbed.Numbered(0, 0))
	target.DrainInOrder(t, "orders-eu", 1)
}
