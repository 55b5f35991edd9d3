package jobfile

import (
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// Warnings lists what is written in the file but will have no effect.
func (f *File) Warnings() []*Error {
	idle := map[config.Mode][]string{
		config.ModeBackup:  {"target", "restore"},
		config.ModeRestore: {"source", "backup"},
	}
	var warnings []*Error
	for _, section := range idle[f.Job.Mode] {
		if !f.has(section) {
			continue
		}
		problem := fmt.Sprintf("this section has no effect on a %s", f.Job.Mode)
		if f.has(section + ".sync_interval_secs") {
			problem += ", but for sync_interval_secs"
		}
		warnings = append(warnings, f.fault(section, problem))
	}
	if f.Job.Mode == config.ModeRestore && f.has("source.queues") && !f.has("restore.queues") {
		warnings = append(warnings, f.fault("source.queues", "does not limit a restore; restore.queues does"))
	}
	for _, warning := range f.Job.Warnings() {
		warnings = append(warnings, f.Locate(warning))
	}
	if offsets := f.Job.OffsetStorage; f.Job.SyncInterval() != config.Default().SyncInterval() && (offsets == nil || offsets.S3Key == "") {
		path := "offset_storage.sync_interval_secs"
		if !f.has(path) {
			path = "backup.sync_interval_secs"
		}
		warnings = append(warnings, f.fault(path, "has no effect without offset_storage.s3_key, as nothing is synced"))
	}
	return warnings
}

// checkSafeguards refuses a pin or encryption that is written but empty, as a
// variable or a template leaves it. The job would go without, and seem to succeed.
func (f *File) checkSafeguards() []*config.FieldError {
	var faults []*config.FieldError
	if f.has("manifest_checksum") && f.Job.ManifestChecksum == "" {
		faults = append(faults, &config.FieldError{
			Path: "manifest_checksum", Problem: "is empty, so any backup would pass; fill it in or remove it",
		})
	}
	if keys := f.Job.Encryption; f.Job.Mode == config.ModeBackup && f.has("encryption") && len(keys.Recipients) == 0 && keys.Identity == "" {
		faults = append(faults, &config.FieldError{
			Path: "encryption.recipients", Problem: "is empty, so the backup would not be encrypted; add a public key, or remove the section",
		})
	}
	return faults
}

// checkTLS refuses to send a password in the clear for someone who named
// certificates and forgot to enable them.
func (f *File) checkTLS() []*config.FieldError {
	var faults []*config.FieldError
	check := func(section string, broker config.Broker) {
		if enabled := section + ".tls.enabled"; broker.HasUnusedCertificates() && !f.has(enabled) {
			faults = append(faults, &config.FieldError{
				Path: enabled, Problem: "is missing, so the certificates would not be used; set it to true or false",
			})
		}
	}
	if f.Job.Source != nil {
		check("source", f.Job.Source.Broker)
	}
	if f.Job.Target != nil {
		check("target", *f.Job.Target)
	}
	return faults
}
