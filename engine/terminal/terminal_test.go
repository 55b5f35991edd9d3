package terminal_test

import (
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"terraform-provider-rabbitmqbackup/engine/terminal"
)

func TestAQuotedWordSurvivesEscapingAndTheShell(t *testing.T) {
	word := rapid.StringOf(rapid.RuneFrom([]rune("a1 '\"$`\\%!*-;\t\n\x1b\u202eé")))
	rapid.Check(t, func(rt *rapid.T) {
		want := word.Draw(rt, "word")
		quoted := terminal.Escape(terminal.Quote(want))
		shell := "sh"
		if strings.HasSuffix(want, "\n") {
			shell = "bash"
		}
		got, err := exec.CommandContext(t.Context(), shell, "-c", "printf '[%s]' "+quoted).Output()
		if err != nil || string(got) != "["+want+"]" {
			rt.Fatalf("%s gives %q, %v; want %q", quoted, got, err, want)
		}
	})
}
