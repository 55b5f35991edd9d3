package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/config/jobfile"
	"terraform-provider-rabbitmqbackup/engine/event"
)

const maxIdentityBytes = 1 << 20

// storageFlags holds the flags of the commands that read storage and need no broker.
// A flag replaces the same setting in the configuration file.
type storageFlags struct {
	path, configPath string
	labels           labelsFlag

	backupID, checksum, identityPath string

	// keys are the file's top-level keys that the command uses.
	keys       []string
	needsOneID bool
}

func addStorageFlags(cmd *cobra.Command) *storageFlags {
	l := &storageFlags{keys: []string{"storage"}}
	cmd.Flags().StringVarP(&l.path, "path", "p", "", "the storage: a directory, or a file://, s3://, gs://, gcs:// or azure:// `URL`")
	addConfigFlag(cmd, &l.configPath, "take the storage from a job's YAML `FILE`")
	cmd.Flags().Var(&l.labels, "label", "consider only backups with this label (repeatable)")
	return l
}

func addBackupFlags(cmd *cobra.Command) *storageFlags {
	l := addStorageFlags(cmd)
	l.keys, l.needsOneID = append(l.keys, "backup_id", "labels", "manifest_checksum"), true
	cmd.Flags().StringVarP(&l.backupID, "backup-id", "b", "", "the backup's `ID`, or latest")
	cmd.Flags().StringVar(&l.checksum, "checksum", "", "fail unless the manifest has this checksum, written `sha256:HEX`")
	completeWith(cmd, "backup-id", config.Latest)
	return l
}

func (l *storageFlags) addIdentityFlag(cmd *cobra.Command) {
	l.keys = append(l.keys, "encryption")
	cmd.Flags().StringVar(&l.identityPath, "identity", "", "the `FILE` with the age private key of an encrypted backup")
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
	flags, err := l.fromFlags()
	if err != nil {
		return config.Job{}, &usageError{err}
	}
	if l.configPath == "" {
		return flags, l.validate(flags)
	}
	replaced := keysSetByFlags(map[string]string{
		"storage": l.path, "backup_id": l.backupID, "manifest_checksum": l.checksum, "encryption": l.identityPath,
	})
	unused := append(keysExcept(l.keys...), replaced...)
	file, err := c.readJobFile(l.configPath, jobfile.Options{Unused: unused, Prepare: func(job *config.Job) error {
		job.Storage = cmp.Or(flags.Storage, job.Storage)
		job.BackupID = cmp.Or(flags.BackupID, job.BackupID)
		job.ManifestChecksum = cmp.Or(flags.ManifestChecksum, job.ManifestChecksum)
		job.Encryption.Identity = cmp.Or(flags.Encryption.Identity, job.Encryption.Identity)
		job.Labels = l.labels.mergedInto(job.Labels)
		return l.validate(*job)
	}})
	if err != nil {
		return config.Job{}, err
	}
	return file.Job, nil
}

func (l *storageFlags) fromFlags() (job config.Job, err error) {
	job = config.Default()
	job.BackupID, job.ManifestChecksum, job.Labels = l.backupID, l.checksum, l.labels
	switch {
	case l.path != "":
		if job.Storage, err = parseLocation(l.path); err != nil {
			return job, fmt.Errorf("--path: %w", err)
		}
		// A typing mistake, or a volume that is not mounted, must not look like an empty store.
		if _, err := os.Stat(job.Storage.Path); job.Storage.Path != "" && errors.Is(err, fs.ErrNotExist) {
			return job, fmt.Errorf("--path: there is no directory %q. Pass the directory that holds the backups", job.Storage.Path)
		}
	case l.configPath == "":
		return job, usagef("--path is missing. Pass the storage's directory or URL, or pass a job's file with --config")
	}
	if l.identityPath != "" {
		job.Encryption.Identity, err = readIdentity(l.identityPath)
	}
	return job, err
}

func (l *storageFlags) validate(job config.Job) error {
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
