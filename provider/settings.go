package provider

import (
	"errors"
	"fmt"
	"os"

	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/provider/binding"
)

// The sections of the provider block.
const (
	sourceSection      = "source_broker"
	targetSection      = "target_broker"
	storageSection     = "storage"
	encryptionSection  = "encryption"
	checkpointsSection = "offset_storage"
	executorSection    = "executor"
)

// settings is the provider block.
type settings struct {
	Source      config.Broker        `json:"source_broker"  doc:"The broker to back up."`
	Target      config.Broker        `json:"target_broker"  doc:"The broker to restore into."`
	Storage     config.Storage       `json:"storage"        doc:"Where backups are kept. The memory backend is refused."`
	Encryption  config.Encryption    `json:"encryption"     doc:"Client-side encryption of segments and definitions."`
	Checkpoints config.OffsetStorage `json:"offset_storage" doc:"Where jobs record their progress. By default that is the user's state directory, with a copy in storage where it is writable, so that another machine can resume."`
	Executor    executorSettings     `json:"executor"       doc:"A separate program to run the jobs in. By default they run inside the provider."`
}

type executorSettings struct {
	Path string `json:"path" tf:"required" doc:"The rabbitmq-backup program: a path, or a name to find in PATH."`
}

func defaultSettings() settings {
	return settings{Checkpoints: config.OffsetStorage{Backend: config.CheckpointSQLite}}
}

// readSettings reads the provider block and the environment, and checks each
// section that is present and known.
func readSettings(block tftypes.Value) (settings, binding.Unknown, error) {
	s := defaultSettings()
	unknown, err := binding.DecodeWithFallback(block, &s, func(path string) string {
		return os.Getenv(config.Variable(path))
	})
	problems := []error{err}
	check := func(section string, present bool, err error) {
		if present && !unknown.Touches(section) {
			problems = append(problems, err)
		}
	}
	check(sourceSection, s.Source != config.Broker{}, s.Source.Validate(sourceSection))
	check(targetSection, s.Target != config.Broker{}, s.Target.Validate(targetSection))
	check(storageSection, true, checkStorage(s.Storage))
	check(encryptionSection, true, s.Encryption.Validate())
	check(checkpointsSection, true, s.Checkpoints.Validate())
	return s, unknown, errors.Join(problems...)
}

func checkStorage(s config.Storage) error {
	switch s.Backend {
	case "":
		return &config.FieldError{Path: "storage.backend", Problem: "is missing. Set it to filesystem, s3, gcs or azure, " +
			"here or in " + config.Variable("storage.backend")}
	case config.BackendMemory:
		return &config.FieldError{Path: "storage.backend", Problem: "memory keeps nothing once Terraform exits. " +
			"Use filesystem, s3, gcs or azure"}
	default:
		return s.Validate()
	}
}

// job returns a job with the defaults, and the provider's storage, keys and checkpoints.
func (s settings) job() config.Job {
	job := config.Default()
	job.Storage, job.Encryption = s.Storage, s.Encryption
	if s.Checkpoints != defaultSettings().Checkpoints {
		job.OffsetStorage = &s.Checkpoints
	}
	return job
}

func environmentNote(path string, _, nested bool) string {
	if nested {
		return ""
	}
	return "Environment: `" + config.Variable(path) + "`."
}

func missingBroker(section string) error {
	return fmt.Errorf("the provider block has no %s. Add it, or set %s and that broker's other environment variables",
		section, config.Variable(section+".amqp_url"))
}
