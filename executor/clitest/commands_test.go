package clitest

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// printedCommand matches from a program's name to the end of the line, as a user would select it.
var printedCommand = regexp.MustCompile(`\brabbitmqctl .*`)

// pasteCommands runs each of the commands that the processes printed, wherever they printed it.
func (s *shell) pasteCommands(b *testbed.Broker, distinct int, processes ...*process) {
	s.t.Helper()
	var lines []string
	for _, p := range processes {
		found := printedCommand.FindAllString(p.stdout.String()+p.stderr.String(), -1)
		if len(found) == 0 {
			s.t.Fatalf("%q printed no command", p.cmd.Args[1:])
		}
		lines = append(lines, found...)
	}
	slices.Sort(lines)
	if lines = slices.Compact(lines); len(lines) != distinct {
		s.t.Fatalf("want %d commands, each printed in one way, got:\n%s", distinct, strings.Join(lines, "\n"))
	}
	for _, line := range lines {
		words := s.startProgram("sh", "-c", `rabbitmqctl() { printf '%s\0' "$@"; }; `+line).wait(0).stdout.String()
		_, err := b.Ctl(s.t.Context(), strings.Split(strings.TrimSuffix(words, "\x00"), "\x00")...)
		must(s.t, err)
	}
}

func TestPrintedCommandsRunWhenPasted(t *testing.T) {
	t.Parallel()
	s, b := newShell(t), testbed.Source(t)
	source := b.NamedVHost(t, testbed.UniqueName(`-it's "$HOME" \`))
	source.Policy(t, "tight", ".", map[string]any{"delivery-limit": 1, "dead-letter-exchange": `it's "$dead"`})
	fill(t, source, testbed.Quorum, 2, "it's  \"$HOME\" `id` (a.b)+[\\d]!é", "a\ttab, %s and \u202e")
	s.use("SOURCE", source)
	s.newTarget()
	s.write("backup.yaml", backupYAML)
	s.write("restore.yaml", restoreYAML)

	user := b.User(t, "monitoring")
	s.login("SOURCE", user)
	closed := strings.Replace(backupYAML, "@${SOURCE_ADDRESS}/${SOURCE_VHOST}", "@${SOURCE_ADDRESS}", 1)
	s.pasteCommands(b, 1, s.run("backup -c "+s.file(closed), 1))

	s.pasteCommands(b, 2,
		s.run("backup -c backup.yaml --dry-run", 3),
		s.run("backup -c backup.yaml", 3),
		s.run("describe -c backup.yaml", 0),
		s.run("export -c backup.yaml", 0),
		s.run("restore -c restore.yaml", 1),
		s.run("restore --dry-run -c "+s.file(restoreYAML+"  allow_partial: true\n"), 0),
	)
	s.run("backup -c backup.yaml -b second", 0, "complete: 4 messages")
}
