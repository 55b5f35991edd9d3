package provider_test

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// command matches from a program's name to the end of the line, as a user would select it.
var command = regexp.MustCompile(`\brabbitmqctl .*`)

// paste has a shell read a line, and runs the command that it makes of it on a broker.
func paste(t *testing.T, broker *testbed.Broker, line string) {
	t.Helper()
	words, err := exec.CommandContext(t.Context(), "bash", "-c", `rabbitmqctl() { printf '%s\0' "$@"; }; `+line).CombinedOutput()
	if err != nil {
		t.Fatalf("%s\n%v: %s", line, err, words)
	}
	if _, err := broker.Ctl(t.Context(), strings.Split(strings.TrimSuffix(string(words), "\x00"), "\x00")...); err != nil {
		t.Fatalf("%s\n%v", line, err)
	}
}

func TestCommandsInDiagnosticsRunWhenPasted(t *testing.T) {
	t.Parallel()
	onEach(t, func(t *testing.T, v variant) {
		t.Helper()
		s := newSite(t, v)
		const queue = `it's  "late" $HOME`
		s.source.Policy(t, "tight", ".", map[string]any{"delivery-limit": 1})
		s.fill(queue, testbed.Quorum, 2)

		// The plan's warning, the apply's error, and a restore's refusal each have the command.
		s.configure(backupBlock(namedFirst))
		printed := s.run("apply", "-auto-approve").output
		s.configure(restoreBlock(namedFirst))
		printed += s.run("plan", "-no-color").output
		found := command.FindAllString(printed, -1)
		if len(found) < 3 {
			t.Fatalf("%d commands in:\n%s", len(found), printed)
		}
		for _, line := range found[1:] {
			if line != found[0] {
				t.Errorf("one command is printed in two ways:\n%s\n%s", found[0], line)
			}
		}

		paste(t, s.source.Broker, found[0])
		s.configure(backupBlock(`backup_id = "second"`))
		s.apply().succeeds()
		s.has(theBackup, `{"status": "complete", "total_messages": 2}`)
	}, terraform, oldTerraform, openTofu)
}
