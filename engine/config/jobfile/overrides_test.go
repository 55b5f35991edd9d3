package jobfile_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/config/jobfile"
)

// readWithVariables takes the variables as NAME=value, without their prefix.
func readWithVariables(text string, options jobfile.Options, variables ...string) (*jobfile.File, error) {
	options.Mode, options.Variables = config.ModeBackup, []string{"source", "storage", "encryption", "offset_storage"}
	options.Prepare = func(job *config.Job) error { return job.Validate() }
	options.LookupEnv = func(name string) (string, bool) {
		for _, variable := range variables {
			if value, ok := strings.CutPrefix("RABBITMQBACKUP_"+variable, name+"="); ok {
				return value, true
			}
		}
		return "", false
	}
	return jobfile.Read("job.yaml", strings.NewReader(text), options)
}

func TestTheFileBeatsAVariableAndTwoServersAreNeverMixed(t *testing.T) {
	inBucket := edit("backend: filesystem\n  path: backups", "backend: s3\n  bucket: mine")
	absolute, err := filepath.Abs("backups")
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		text      string
		variables []string
		holds     func(config.Job) bool
		overruled string
	}{
		"a lacking setting": {
			edit("  management_password: hunter2\n", ""), []string{"SOURCE_MANAGEMENT_PASSWORD=other", "SOURCE_STREAM_PORT= 7\n"},
			func(j config.Job) bool { return j.Source.ManagementPassword == "other" && j.Source.StreamPort == 7 }, "",
		},
		"a lacking section": {
			minimal, []string{"OFFSET_STORAGE_S3_KEY=state/a"},
			func(j config.Job) bool { return j.OffsetStorage.S3Key == "state/a" }, "",
		},
		"a section's default": {
			minimal + "offset_storage: {s3_key: a}\n", []string{"OFFSET_STORAGE_DB_PATH=b.db"},
			func(j config.Job) bool { return j.OffsetStorage.DBPath == "b.db" }, "",
		},
		"a written false": {
			minimal + "  tls: {enabled: false}\n", []string{"SOURCE_TLS_ENABLED=true", "STORAGE_PATH=backups"},
			func(j config.Job) bool { return !j.Source.TLS.Enabled }, "SOURCE_TLS_ENABLED",
		},
		"the same directory": {
			minimal, []string{"STORAGE_PATH=" + absolute},
			func(j config.Job) bool { return j.Storage.Path == "backups" }, "",
		},
		"another directory": {
			minimal, []string{"STORAGE_PATH=" + filepath.Dir(absolute)},
			func(j config.Job) bool { return j.Storage.Path == "backups" }, "STORAGE_PATH",
		},
		"another broker": {
			minimal, []string{"SOURCE_AMQP_URL=amqp://a:b@elsewhere", "SOURCE_STREAM_PORT=7"},
			func(j config.Job) bool { return j.Source.StreamPort == 0 }, "SOURCE_AMQP_URL SOURCE_STREAM_PORT",
		},
		"another login": {
			minimal, []string{"SOURCE_MANAGEMENT_TOKEN=a.b"},
			func(j config.Job) bool { return j.Source.ManagementToken == "" }, "SOURCE_MANAGEMENT_TOKEN",
		},
		"another backend's setting": {
			minimal, []string{"STORAGE_REGION=eu-west-1"},
			func(j config.Job) bool { return j.Storage.Region == "" }, "STORAGE_REGION",
		},
		"another folder": {
			inBucket, []string{"STORAGE_PREFIX=prod", "STORAGE_REGION=eu-west-1"},
			func(j config.Job) bool { return j.Storage.Prefix == "" && j.Storage.Region == "eu-west-1" }, "STORAGE_PREFIX",
		},
		"the whole storage": {
			edit("storage:\n  backend: filesystem\n  path: backups\n", ""), []string{"STORAGE_BACKEND=s3", "STORAGE_BUCKET=b", "STORAGE_PREFIX=prod"},
			func(j config.Job) bool {
				return j.Storage == config.Storage{Backend: "s3", Bucket: "b", Prefix: "prod"}
			}, "",
		},
	} {
		file, err := readWithVariables(c.text, jobfile.Options{}, c.variables...)
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		if overruled := strings.ReplaceAll(strings.Join(file.Overruled, " "), "RABBITMQBACKUP_", ""); !c.holds(file.Job) || overruled != c.overruled {
			t.Errorf("%s: got %+v, and overruled %q", name, file.Job, overruled)
		}
	}
}

func TestAnErrorNamesTheFlagOrVariableThatGaveTheSetting(t *testing.T) {
	flag := jobfile.Options{Flags: map[string]string{"backup_id": "--backup-id"}, Override: func(job *config.Job) { job.BackupID = "a/b" }}
	_, err := readWithVariables(edit("nightly", "${UNSET}"), flag, "SOURCE_STREAM_PORT=hunter2", "ENCRYPTION_RECIPIENTS=hunter2")
	var subjects []string
	for line := range strings.Lines(err.Error()) {
		subjects = append(subjects, strings.Split(line, ":")[0])
	}
	want := []string{"RABBITMQBACKUP_SOURCE_STREAM_PORT", "--backup-id", "RABBITMQBACKUP_ENCRYPTION_RECIPIENTS"}
	if !slices.Equal(subjects, want) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestAVariableThatTheFileUsesIsNotUnknown(t *testing.T) {
	file, err := readWithVariables(withPassword("${RABBITMQBACKUP_PASSWORD}"), jobfile.Options{}, "PASSWORD=a")
	if err != nil {
		t.Fatal(err)
	}
	if lines := file.UnknownVariables([]string{"RABBITMQBACKUP_PASSWORD=a", "RABBITMQBACKUP_USER=b"}); len(lines) != 1 || !strings.Contains(lines[0], "_USER") {
		t.Errorf("got %q", lines)
	}
}
