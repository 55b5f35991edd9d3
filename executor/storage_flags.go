package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/config/jobfile"
	"terraform-provider-rabbitmqbackup/engine/event"
)

const maxIdentityBytes = 1 << 20

// storageFlags holds the flags of the commands that read storage, and need no file.
// A flag replaces the same setting in the configuration file, and that replaces its variable.
type storageFlags struct {
	*settingFlags

	path, configPath, identityPath string
	labels                         labelsFlag

	mode config.Mode
	// keys are the file's top-level keys that the command uses.
	keys       []string
	needsOneID bool
}

func addStorageFlags(cmd *cobra.Command) *storageFlags {
	l := &storageFlags{settingFlags: newSettingFlags(cmd), keys: []string{"storage"}}
	cmd.Flags().StringVarP(&l.path, "path", "p", "", "the storage: a directory, or a file://, s3://, gs://, gcs:// or azure:// `URL`")
	addConfigFlag(cmd, &l.configPath, "take the storage from a job's YAML `FILE`")
	cmd.Flags().Var(&l.labels, "label", "consider only backups with this label (repeatable)")
	return l
}

func addBackupFlags(cmd *cobra.Command) *storageFlags {
	l := addStorageFlags(cmd)
	l.keys, l.needsOneID = append(l.keys, "backup_id", "labels", "manifest_checksum"), true
	cmd.Flags().StringVarP(&l.values.BackupID, l.name("backup-id", "backup_id"), "b", "", "the backup's `ID`, or latest")
	cmd.Flags().StringVar(&l.values.ManifestChecksum, l.name("checksum", "manifest_checksum"), "", "fail unless the manifest has this checksum, written `sha256:HEX`")
	completeWith(cmd, "backup-id", config.Latest)
	return l
}

func (l *storageFlags) addIdentityFlag(cmd *cobra.Command) {
	l.keys = append(l.keys, "encryption")
	cmd.Flags().StringVar(&l.identityPath, l.name("identity", identityPath), "", "the `FILE` with the age private key of an encrypted backup")
}

// run returns a command's body, which calls work with the job of these flags.
func (l *storageFlags) run(c *console, work func(context.Context, config.Job, event.Observer) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		job, err := l.job(c)
		if err != nil {
			return err
		}
		return c.call(cmd.Context(), func(ctx context.Context, observer event.Observer) error { return work(ctx, job, observer) })
	}
}

// job returns the valid job that the flags describe.
func (l *storageFlags) job(c *console) (config.Job, error) {
	file, err := l.read(c)
	if err != nil {
		return config.Job{}, err
	}
	return file.Job, nil
}

// read joins the flags, the file and the variables. From then on, the console names settings as they were given.
func (l *storageFlags) read(c *console) (*jobfile.File, error) {
	if err := l.resolve(); err != nil {
		return nil, &usageError{err}
	}
	options := jobfile.Options{
		Mode: l.mode, Unused: keysExcept(l.keys...), Flags: l.given(), Override: l.override,
		Variables: slices.DeleteFunc(variablesOf("target"), func(section string) bool { return !slices.Contains(l.keys, section) }),
		Prepare:   func(job *config.Job) error { return l.validate(*job) },
	}
	if l.identityPath != "" && l.mode == "" {
		options.Unused = append(options.Unused, "encryption") // Reading needs no recipients.
	}
	if l.path != "" {
		options.Unused = append(options.Unused, "storage")
		l.values.EachSetting(func(path string, setting reflect.Value) {
			if strings.HasPrefix(path, "storage.") && !setting.IsZero() {
				options.Flags[path] = "--path"
			}
		})
	}
	if l.configPath != "" {
		c.wording = wordingWithFile(l.names)
		return c.readJobFile(l.configPath, options)
	}
	c.wording = wordingWithoutFile(l.names, options.Variables)
	return c.readSettings(options, jobfile.WithoutFile)
}

// resolve turns the flags that name a place into settings.
func (l *storageFlags) resolve() (err error) {
	switch {
	case l.path != "":
		if l.values.Storage, err = parseLocation(l.path); err != nil {
			return fmt.Errorf("--path: %w", err)
		}
		// A typing mistake, or a volume that is not mounted, must not look like an empty store.
		if directory := l.values.Storage.Path; directory != "" {
			if _, err := os.Stat(directory); errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("--path: there is no directory %q. Pass the directory that holds the backups", directory)
			}
		}
	case l.configPath == "" && os.Getenv(config.Variable("storage.backend")) == "":
		return usagef("--path is missing. Pass the storage's directory or URL, or pass a job's file with --config")
	}
	if l.identityPath != "" {
		l.values.Encryption.Identity, err = readIdentity(l.identityPath)
	}
	return err
}

func (l *storageFlags) override(job *config.Job) {
	l.applyTo(job)
	job.Storage = cmp.Or(l.values.Storage, job.Storage)
	job.Labels = l.labels.mergedInto(job.Labels)
	if l.mode == config.ModeRestore && l.configPath == "" {
		job.Target = new(config.Broker) // Its errors then name the variables to set.
	}
}

func (l *storageFlags) validate(job config.Job) error {
	if l.needsOneID && job.BackupID == "" && l.configPath == "" {
		return &config.FieldError{Path: "backup_id", Problem: "is missing. Pass an id that the list command shows, or latest"}
	}
	if l.needsOneID && (job.BackupID == "" || strings.Contains(job.BackupID, jobfile.Timestamp)) {
		return &config.FieldError{Path: "backup_id", Problem: "does not name a single backup. Pass --backup-id with an id that the list command shows, or with latest"}
	}
	if l.needsOneID && len(l.labels) > 0 && job.BackupID != config.Latest {
		return &config.FieldError{Path: "backup_id", Problem: "names one backup, so --label has no effect. Use --backup-id latest, or remove --label"}
	}
	return job.Validate()
}

func readIdentity(path string) (config.Secret, error) {
	if strings.Contains(path, "AGE-SECRET-KEY-") {
		return "", usagef("--identity was given a private key, which other users can read in the process list. Pass the path of a file that holds the key")
	}
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("could not read the --identity file: %w", err)
	}
	defer file.Close()
	key, err := io.ReadAll(io.LimitReader(file, maxIdentityBytes))
	if err != nil {
		return "", fmt.Errorf("could not read the --identity file: %w", err)
	}
	return config.Secret(key), nil
}
