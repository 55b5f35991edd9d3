package main

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/config/jobfile"
)

// exampleJob matches a job file, also in a ConfigMap, where it lasts until the next document.
var exampleJob = regexp.MustCompile(`(?ms)^( *mode: backup$.*?)(?:^---|\z)`)

func TestTheExamplesJobsAreValid(t *testing.T) {
	for _, name := range []string{
		"journal/journal.yaml", "journal/deployment.yaml", "systemd/backup.yaml", "kubernetes/cronjob.yaml", "kubernetes/sharded-cronjob.yaml",
	} {
		text := exampleJob.FindStringSubmatch(readFile(t, filepath.Join("../examples/executor", name)))
		if text == nil {
			t.Fatalf("%s has no job", name)
		}
		file, err := jobfile.Read(name, strings.NewReader(text[1]), jobfile.Options{
			Mode: config.ModeBackup, Now: time.Now(), LookupEnv: func(string) (string, bool) { return "1", true }, Prepare: (*config.Job).Validate,
		})
		if err != nil {
			t.Error(err)
		} else if warnings := file.Warnings(); len(warnings) > 0 {
			t.Errorf("%s has settings with no effect: %v", name, warnings)
		}
	}
}
