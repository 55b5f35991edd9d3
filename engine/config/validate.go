package config

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Limits on settings, each far above any sensible value.
const (
	maxConcurrentQueues = 1024
	maxBatchSize        = 1_000_000
	maxSegmentBytes     = 1 << 40
	maxIntervalSecs     = 365 * 24 * 60 * 60
	maxZstdLevel        = 22
	maxBackupIDBytes    = 200
	maxLabelBytes       = 1024
)

var checksumForm = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// Validate reports every error in the sections that the job's mode uses, as
// joined [FieldError] values. A job with no mode only reads storage.
func (j Job) Validate() error {
	var f findings
	switch {
	case j.Mode == ModeBackup && j.Source == nil:
		f.add("source", "is missing. Add this section, with the broker to back up")
	case j.Mode == ModeRestore && j.Target == nil:
		f.add("target", "is missing. Add this section, with the broker to restore into")
	}
	f.include(j.ValidateOffline())
	return f.err()
}

// ValidateOffline is [Job.Validate] for a plan that is made before the broker's
// address is known: Source and Target may be nil.
func (j Job) ValidateOffline() error {
	var f findings
	switch j.Mode {
	case ModeBackup:
		j.checkBackup(&f)
	case ModeRestore:
		j.checkRestore(&f)
	case "":
		if j.BackupID != "" {
			j.checkReference(&f)
		}
	default:
		oneOf(&f, "mode", j.Mode, ModeBackup, ModeRestore)
	}
	f.include(ValidateLabels(j.Labels))
	if _, labelled := j.Labels[ShardLabel]; labelled && j.Source != nil && j.Source.Queues.Shard != "" {
		f.add("labels", "has %q, which a backup of a shard is given by itself. Remove that label", ShardLabel)
	}
	f.include(j.Storage.Validate())
	f.include(j.Encryption.Validate())
	if j.OffsetStorage != nil {
		f.include(j.OffsetStorage.Validate())
	}
	if j.Metrics != nil {
		f.include(j.Metrics.Validate())
	}
	return f.err()
}

// ValidateDefinitionsExport checks the one section that an export uses.
func (j Job) ValidateDefinitionsExport() error {
	if j.Source == nil {
		return &FieldError{Path: "source", Problem: "is missing. Add this section, with the broker to export from"}
	}
	return j.Source.Validate()
}

// ValidateDefinitionsImport checks the two sections that an import uses.
func (j Job) ValidateDefinitionsImport() error {
	if j.Target == nil {
		return &FieldError{Path: "target", Problem: "is missing, and an import never writes to the source. Add this section, with the broker to import into"}
	}
	return errors.Join(j.Target.ValidateWithManagement("target"), j.Restore.Validate())
}

func (j Job) checkBackup(f *findings) {
	f.include(ValidateBackupID(j.BackupID))
	if j.Source != nil {
		f.include(j.Source.Validate())
	}
	f.include(j.Backup.Validate())
	j.checkDrainStorage(f)
	if j.Encryption.Identity != "" && len(j.Encryption.Recipients) == 0 {
		f.add("encryption.recipients", "is missing, and identity alone would leave the backup unencrypted. "+
			"Add the public key, which age-keygen -y prints")
	}
}

func (j Job) checkRestore(f *findings) {
	j.checkReference(f)
	if j.Target != nil {
		f.include(j.Target.Validate("target"))
		if j.Restore.RestoreDefinitions && j.Target.ManagementURL == "" {
			f.add("target.management_url", "is missing, and definitions are restored through the management API. "+
				"Set it to a URL such as http://host:15672, or set restore_definitions: false")
		}
	}
	f.include(j.Restore.Validate())
}

// checkReference checks the settings that name an existing backup.
func (j Job) checkReference(f *findings) {
	if j.BackupID != Latest {
		f.include(ValidateBackupID(j.BackupID))
	}
	if j.ManifestChecksum != "" && !checksumForm.MatchString(j.ManifestChecksum) {
		f.add("manifest_checksum", `is not a checksum. Write "sha256:" and 64 lower-case hex digits, as the describe command prints it`)
	}
}

// ValidateBackupID checks that id can name a backup's folder on every backend.
// Its error holds a [FieldError].
func ValidateBackupID(id string) error {
	var f findings
	const forbidden = `/\*?"<>|{}`
	unprintable := func(r rune) bool { return !unicode.IsPrint(r) }
	switch {
	case id == "":
		f.add("backup_id", "is missing. Set it to the backup's name")
	case len(id) > maxBackupIDBytes:
		f.add("backup_id", "has %d bytes. Shorten it to at most %d", len(id), maxBackupIDBytes)
	case id == Latest:
		f.add("backup_id", "%q is reserved for the newest backup. Choose another name", id)
	case strings.Trim(id, ". ") != id:
		f.add("backup_id", "%q starts or ends with a dot or a space. Remove that character", id)
	case strings.ContainsAny(id, forbidden) || strings.ContainsFunc(id, unprintable) || !utf8.ValidString(id):
		f.add("backup_id", "%q cannot name a folder. Remove control characters and any of %s", id, forbidden)
	}
	return f.err()
}

// ValidateLabels checks that each label can be written as name=value.
func ValidateLabels(labels map[string]string) error {
	var f findings
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		switch {
		case len(name)+len(labels[name]) > maxLabelBytes:
			f.add("labels", "%.40q is too long. Keep a label's name and value within %d bytes", name, maxLabelBytes)
		case name == "" || strings.Contains(name, "="):
			f.add("labels", "%q cannot name a label. Use a name that is not empty and has no =", name)
		}
	}
	return f.err()
}
