package clitest

import (
	"os"
	"path/filepath"
	"regexp"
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
	line, output string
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
				m.commands[section] = append(m.commands[section], shownCommand{command[1], command[2]})
			}
		}
	}
}

// varying matches what differs between two runs: times, durations, sizes, checksums, ids and releases.
var varying = regexp.MustCompile(`\d{4}-?\d\d-?\d\d[T ][\d:.]+(Z| UTC)?|\b\d{13}\b|` +
	`\b([\d.]+(ms|s|m|h))+\b|\b[\d.,]+ ([KMG]i)?B\b|sha256:[0-9a-f]+|\b[0-9a-f]{12}\b|RabbitMQ [\d.]+`)

// maskVarying also drops blank lines and alignment, which depends on the length of a test's names.
func maskVarying(text string) string {
	var masked strings.Builder
	for line := range strings.Lines(varying.ReplaceAllString(text, "_")) {
		if words := strings.Fields(line); len(words) > 0 {
			masked.WriteString(strings.Join(words, " ") + "\n")
		}
	}
	return masked.String()
}

// shows reports whether the guide has that output. It may leave lines out only where it says "...".
func (c shownCommand) shows(output string) bool {
	var pattern strings.Builder
	for line := range strings.Lines(maskVarying(c.output)) {
		if line == "...\n" {
			pattern.WriteString(`(.*\n)*`)
		} else {
			pattern.WriteString(regexp.QuoteMeta(line))
		}
	}
	return regexp.MustCompile("^" + pattern.String() + "$").MatchString(maskVarying(output))
}

func TestAGuideMayDifferFromARunOnlyInWhatVaries(t *testing.T) {
	t.Parallel()
	m := manual{commands: map[string][]shownCommand{}}
	m.addPage("page", "## Task\n```console\n$ first \\\n  --flag\n5 messages, 60 B in 1.2s\n\n...\nDone\n$ second\n```\n")
	commands := m.commands["page: Task"]
	wantEqual(t, "commands", []string{commands[0].line, commands[1].line}, []string{"first \\\n  --flag", "second"})
	for output, want := range map[string]bool{
		"5 messages,  1.1 KiB in 70ms\nmore\nDone": true,
		"5 messages, 60 B in 1.2s\nDone\nWarning":  false,
		"6 messages, 60 B in 1.2s\nDone":           false,
		"Done\n5 messages, 60 B in 1.2s":           false,
	} {
		wantEqual(t, "the guide shows "+output, commands[0].shows(output), want)
	}
	wantEqual(t, "a command with no output shows one", commands[1].shows("Done"), false)
}
