package main

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
)

func readGuide(t *testing.T, name string) string {
	t.Helper()
	return readFile(t, "../templates/guides/"+name+".md.tmpl")
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// Flags are left to --help.
func TestReferenceHasEveryCommand(t *testing.T) {
	guide := readGuide(t, "executor")
	for _, cmd := range newRootCommand(newConsole(os.Stdout, os.Stderr)).Commands() {
		if !cmd.Hidden && !strings.Contains(guide, "`"+cmd.Name()+"`") {
			t.Errorf("the guide lacks the command %s", cmd.Name())
		}
	}
}

func TestReferenceHasEveryKey(t *testing.T) {
	guides := readGuide(t, "executor") + readGuide(t, "storage")
	var check func(section reflect.Type)
	check = func(section reflect.Type) {
		if section.Kind() == reflect.Pointer {
			section = section.Elem()
		}
		if section.Kind() != reflect.Struct {
			return
		}
		for _, setting := range config.Settings(section) {
			if !strings.Contains(guides, "`"+config.Key(setting)+"`") {
				t.Errorf("the guides lack the key %s of %s", config.Key(setting), section.Name())
			}
			check(setting.Type)
		}
	}
	check(reflect.TypeFor[config.Job]())
}

var (
	localLink   = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$|<a id="(.+?)">`)
	notInAnchor = regexp.MustCompile(`[^\w -]`)
)

func TestLinksLeadSomewhere(t *testing.T) {
	for _, pattern := range []string{"../*.md", "../docs/*.md", "../docs/*/*.md", "../examples/*/*.md", "../tools/*.md"} {
		pages, err := filepath.Glob(pattern)
		if err != nil || len(pages) == 0 {
			t.Fatalf("no pages match %s: %v", pattern, err)
		}
		for _, page := range pages {
			for _, link := range localLink.FindAllStringSubmatch(readFile(t, page), -1) {
				target, anchor := page, link[2]
				if link[1] != "" {
					target = filepath.Join(filepath.Dir(page), link[1])
				}
				if _, err := os.Stat(target); err != nil || anchor != "" && !hasAnchor(readFile(t, target), anchor) {
					t.Errorf("%s has a broken link: %s", page, link[0])
				}
			}
		}
	}
}

func hasAnchor(page, anchor string) bool {
	return slices.ContainsFunc(heading.FindAllStringSubmatch(page, -1), func(match []string) bool {
		title := notInAnchor.ReplaceAllString(strings.ToLower(match[1]), "")
		return anchor == strings.ReplaceAll(title, " ", "-") || anchor == match[2]
	})
}
