package clitest

import (
	"strings"
	"testing"
)

func TestBadUsageExitsWithTwo(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	s.write("misspelt.yaml", "storage:\n  backend: s3\n  bucket: b\n  path_stile: true\n")
	s.write("backup.yaml", backupYAML)
	s.write("nightly.yaml", "backup_id: n-{timestamp}\n"+diskYAML)
	for line, want := range map[string]string{
		"bakup":                                 "Did you mean this?",
		"restore --queu orders":                 "did you mean --queue?",
		"definitions-import -i a.json":          "set RABBITMQBACKUP_TARGET_AMQP_URL",
		"backup":                                "--config is missing",
		"backup job.yaml":                       "rabbitmq-backup backup --help",
		"backup -c absent.yaml":                 "absent.yaml: no such file",
		"backup -c backup.yaml":                 "line 5: source.amqp_url: the environment variable SOURCE_USER is not set",
		"restore -c backup.yaml":                `line 1: mode: the file describes a backup, but this is the restore command`,
		"list":                                  "--path is missing",
		"list -c misspelt.yaml":                 `line 4: storage: unknown key "path_stile"; did you mean "path_style"?`,
		"list -p bakups":                        `no directory "bakups"`,
		"prune -p s3:/bucket --keep-last 1":     "no directory",
		"validate -p . -b a --checksum=":        "--checksum is empty",
		"restore -c backup.yaml --backup-id=":   "--backup-id is empty",
		"export -p . -b a --message-id=":        "--message-id is empty",
		"list -p ftp://host":                    `scheme "ftp" is unknown`,
		"list -p . -f yaml":                     "use text or json",
		"list -p . --label nightly":             "write name=value",
		"describe -p . -b a --label k=v":        "--label",
		"describe -p .":                         "--backup-id: is missing",
		"describe -c nightly.yaml":              "Pass --backup-id",
		"describe -p . -b ../up":                "--backup-id: ",
		"validate -p . -b a --checksum 12":      "64 lower-case hex digits",
		"export -p . -b a --since yesterday":    "RFC 3339",
		"export -p . -b a --since 2 --until 1":  "Swap them",
		"export -p . -b a --time-field sent":    "Use backed_up_at, timestamp, stored_at or arrived_at",
		"prune -p . --apply":                    "no valid keep rule",
		"definitions-import -c nightly.yaml":    "target: is missing",
		"definitions-export -c nightly.yaml":    "source: is missing",
		"export -p . -b a -o absent/out.jsonl":  "--output: could not write absent/out.jsonl",
		"export -p . -b a --identity absent.ky": "--identity",
	} {
		if out := s.run(line, 2, want).stdout.String(); out != "" {
			t.Errorf("%s printed a result: %s", line, out)
		}
	}
}

func TestVersionHelpAndCompletion(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	s.run("--version", 0, "rabbitmq-backup ")
	verbs := strings.Fields("backup restore list describe validate export prune definitions-export definitions-import")
	wantNoText(t, s.run("--help", 0, verbs...).stdout.String(), "serve")
	for _, verb := range verbs {
		s.run(verb+" --help", 0, "Examples:\n  rabbitmq-backup "+verb)
	}
	for _, program := range []string{"bash", "zsh", "fish", "powershell"} {
		s.run("completion "+program, 0, "__complete")
	}
	s.run("__complete list --format j", 0, "json")
	s.run("serve", 0, `"version"`)
}

func TestStorageCommandsNeedNoBrokerVariables(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	s.write("backup.yaml", backupYAML)
	s.run("list -c backup.yaml", 0, "No backups found")
	wantEqual(t, "empty list", s.run("list -c backup.yaml -f json", 0).stdout.String(), "[]\n")
	wantEqual(t, "files", s.glob("*"), []string{"backup.yaml"})
}

func TestJSONLogsHaveNothingElse(t *testing.T) {
	t.Parallel()
	s, _ := withOrders(t, 1)
	s.write("backup.yaml", backupYAML+"restore: {dry_run: true}\n")
	logs := s.run("backup -v -c backup.yaml --log-format json", 0).stderr.String()
	logs += s.run("backup -c backup.yaml --log-format json", 1).stderr.String()
	messages := map[string]string{}
	for line := range strings.Lines(logs) {
		entry := decode[struct{ Level, Msg string }](t, line)
		messages[entry.Level] += entry.Msg + "\n"
	}
	wantText(t, messages["WARN"], "line 12: restore: this section has no effect on a backup")
	wantText(t, messages["ERROR"], `"first" is taken`)
}
