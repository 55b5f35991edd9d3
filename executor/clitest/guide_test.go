package clitest

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// manual is what the guides tell a reader to write and to run.
type manual struct {
	// jobFiles has each yaml block that starts with a comment such as "# backup.yaml".
	jobFiles map[string]string
	// commands has the commands of the console blocks, by "page: heading".
	commands map[string][]shownCommand
}

// shownCommand is a command in a guide, with the output that follows it there.
type shownCommand struct {
	line   string
	output []string
}

var (
	headingOrBlock = regexp.MustCompile("(?ms)^#+ ([^\n]+)$|^```(\\w+)\n(.*?)^```$")
	jobFileName    = regexp.MustCompile(`^# (\S+\.yaml)\n`)
	commandAndRest = regexp.MustCompile(`(?m)^\$ ((?:.*\\\n)*.*)\n((?:(?:[^$\n].*)?\n)*)`)
)

func readManual(t *testing.T) manual {
	t.Helper()
	pages, err := filepath.Glob("../../templates/guides/*.md.tmpl")
	must(t, err)
	m := manual{jobFiles: map[string]string{}, commands: map[string][]shownCommand{}}
	for _, page := range pages {
		text, err := os.ReadFile(page)
		must(t, err)
		m.addPage(strings.TrimSuffix(filepath.Base(page), ".md.tmpl"), string(text))
	}
	return m
}

func (m manual) addPage(page, text string) {
	var section string
	for _, match := range headingOrBlock.FindAllStringSubmatch(text, -1) {
		heading, language, block := match[1], match[2], match[3]
		switch name := jobFileName.FindStringSubmatch(block); {
		case heading != "":
			section = page + ": " + heading
		case name != nil:
			m.jobFiles[name[1]] = block
		case language == "console":
			for _, command := range commandAndRest.FindAllStringSubmatch(block, -1) {
				m.commands[section] = append(m.commands[section], shownCommand{command[1], strings.Split(command[2], "\n")})
			}
		}
	}
}

// varying matches what differs between two runs: times, durations, sizes and checksums.
var varying = regexp.MustCompile(`\d{4}-?\d\d-?\d\d[T ][\d:.]+(Z| UTC)?|\b\d{13}\b|` +
	`\b([\d.]+(ms|s|m|h))+\b|\b[\d.,]+ ([KMG]i)?B\b|sha256:[0-9a-f]+`)

func maskVarying(line string) string {
	return strings.Join(strings.Fields(varying.ReplaceAllString(line, "_")), " ")
}

// missingLine returns the first line that the guide shows and the real output lacks. The guide may
// leave lines out, where it says "...", but must keep their order.
func (c shownCommand) missingLine(output string) (line string, missing bool) {
	rest := strings.Split(output, "\n")
	for _, shown := range c.output {
		want := maskVarying(shown)
		if want == "" || want == "..." {
			continue
		}
		i := slices.IndexFunc(rest, func(printed string) bool { return maskVarying(printed) == want })
		if i < 0 {
			return shown, true
		}
		rest = rest[i+1:]
	}
	return "", false
}

func TestAGuideMayDifferFromARunOnlyInWhatVaries(t *testing.T) {
	t.Parallel()
	m := manual{commands: map[string][]shownCommand{}}
	m.addPage("page", "## Task\n```console\n$ first \\\n  --flag\n5 messages, 60 B in 1.2s\n\n...\nDone\n$ second\n```\n")
	commands := m.commands["page: Task"]
	wantEqual(t, "commands", []string{commands[0].line, commands[1].line}, []string{"first \\\n  --flag", "second"})
	for output, want := range map[string]bool{
		"5 messages,  1.1 KiB in 70ms\nmore\nDone": false,
		"6 messages, 60 B in 1.2s\nDone":           true,
		"Done\n5 messages, 60 B in 1.2s":           true,
	} {
		_, missing := commands[0].missingLine(output)
		wantEqual(t, "a line is missing from "+output, missing, want)
	}
}
