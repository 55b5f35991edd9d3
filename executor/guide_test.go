package main

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"terraform-provider-rabbitmqbackup/engine/config"
)

func readGuide(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("../templates/guides/" + name + ".md.tmpl")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestReferenceHasEveryCommandAndFlag(t *testing.T) {
	guide := readGuide(t, "executor")
	for _, cmd := range newRootCommand(newConsole(os.Stdout, os.Stderr)).Commands() {
		if !cmd.Hidden && !strings.Contains(guide, "| `"+cmd.Name()+"` |") {
			t.Errorf("the guide lacks the command %s", cmd.Name())
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if !strings.Contains(guide, "`--"+flag.Name) {
				t.Errorf("the guide lacks %s --%s", cmd.Name(), flag.Name)
			}
		})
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
