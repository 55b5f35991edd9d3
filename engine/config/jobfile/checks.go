package jobfile

import (
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// Warnings lists what is written in the file but will have no effect.
func (f *File) Warnings() []*Error {
	unused := map[config.Mode][]string{
		config.ModeBackup:  {"target", "restore"},
		config.ModeRestore: {"source", "backup"},
	}
	var warnings []*Error
	for _, section := range unused[f.Job.Mode] {
		if !f.has(section) {
			continue
		}
		problem := fmt.Sprintf("this section has no effect on a %s", f.Job.Mode)
		if f.has(section + ".sync_interval_secs") {
			problem += ", except for sync_interval_secs"
		}
		warnings = append(warnings, f.errorAt(section, problem))
	}
	if f.Job.Mode == config.ModeRestore && f.has("source.queues") && !f.has("restore.queues") {
		warnings = append(warnings, f.errorAt("source.queues", "does not limit a restore. To restore only some queues, set restore.queues"))
	}
	for _, warning := range f.Job.Warnings() {
		warnings = append(warnings, f.Locate(warning))
	}
	if offsets := f.Job.OffsetStorage; f.Job.SyncInterval() != config.Default().SyncInterval() && (offsets == nil || offsets.S3Key == "") {
		path := "offset_storage.sync_interval_secs"
		if !f.has(path) {
			path = "backup.sync_interval_secs"
		}
		warnings = append(warnings, f.errorAt(path, "has no effect without offset_storage.s3_key, as nothing is synced"))
	}
	return warnings
}

// checkSafeguards refuses a checksum or encryption that is written but empty, as a
// variable or a template leaves it. The job would run unprotected, and seem to succeed.
func (f *File) checkSafeguards() []*config.FieldError {
	var problems []*config.FieldError
	if f.has("manifest_checksum") && f.Job.ManifestChecksum == "" {
		problems = append(problems, &config.FieldError{
			Path: "manifest_checksum", Problem: "is empty, so any backup would be accepted. Fill it in or remove it",
		})
	}
	if keys := f.Job.Encryption; f.Job.Mode == config.ModeBackup && f.has("encryption") && len(keys.Recipients) == 0 && keys.Identity == "" {
		problems = append(problems, &config.FieldError{
			Path: "encryption.recipients", Problem: "is empty, so the backup would not be encrypted. Add a public key, or remove the section",
		})
	}
	return problems
}

// checkTLS refuses to send a password in the clear for someone who named
// certificates and forgot to enable them.
func (f *File) checkTLS() []*config.FieldError {
	var problems []*config.FieldError
	check := func(section string, broker config.Broker) {
		if enabled := section + ".tls.enabled"; broker.HasUnusedCertificates() && !f.has(enabled) {
			problems = append(problems, &config.FieldError{
				Path: enabled, Problem: "is missing, so the certificates would not be used. Set it to true or false",
			})
		}
	}
	if f.Job.Source != nil {
		check("source", f.Job.Source.Broker)
	}
	if f.Job.Target != nil {
		check("target", *f.Job.Target)
	}
	return problems
}
