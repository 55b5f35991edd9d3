package config

// Warnings lists the settings of a valid job that will not do what they seem to.
func (j Job) Warnings() []*FieldError {
	var f findings
	switch j.Mode {
	case ModeBackup:
		if j.Source != nil {
			j.Source.warn(&f, "source")
		}
		if j.ManifestChecksum != "" {
			f.add("manifest_checksum", "has no effect on a backup, only on a restore. Remove it")
		}
		if j.Backup.Compression != Zstd && j.Backup.CompressionLevel != defaultBackup().CompressionLevel {
			f.add("backup.compression_level", "has no effect unless compression is zstd")
		}
	case ModeRestore:
		j.restoreWarnings(&f)
	}
	if o := j.OffsetStorage; o != nil && o.Backend == CheckpointMemory && o.DBPath != "" && o.DBPath != DefaultOffsetStorage().DBPath {
		f.add("offset_storage.db_path", "has no effect on the memory backend")
	}
	return FieldErrors(f.err())
}

func (j Job) restoreWarnings(f *findings) {
	if j.Target != nil {
		j.Target.warn(f, "target")
	}
	if len(j.Labels) > 0 && j.BackupID != Latest {
		f.add("labels", "have no effect on a restore unless backup_id is latest")
	}
	r := j.Restore
	if r.TimeField != BackedUpAt && !r.ReadsJournal() && r.TimeWindowStart == nil && r.TimeWindowEnd == nil {
		f.add("restore.time_field", "has no effect without time_window_start or time_window_end")
	}
	if r.RestoreDefinitions {
		return
	}
	const needsDefinitions = "has no effect while restore_definitions is false"
	if r.OverwriteUsers {
		f.add("restore.overwrite_users", needsDefinitions)
	}
	if r.RestoreLinks {
		f.add("restore.restore_links", needsDefinitions)
	}
	if r.RollbackPath != "" {
		f.add("restore.rollback_path", needsDefinitions)
	}
}

func (b Broker) warn(f *findings, path string) {
	if b.HasUnusedCertificates() {
		f.add(path+".tls", "the certificates have no effect, and nothing is encrypted, because enabled is not true. Set it to true to use TLS")
	}
	if b.UsesTLS() && hasScheme(b.ManagementURL, "http") {
		f.add(path+".management_url", "uses http://, so the management login and the definitions are not encrypted. Use https://")
	}
	if b.ManagementURL == "" && (b.ManagementUsername != "" || b.ManagementPassword != "") {
		f.add(path+".management_username", "has no effect without management_url")
	}
	if b.ManagementURL == "" && b.ManagementToken != "" {
		f.add(path+".management_token", "has no effect without management_url")
	}
}

// HasUnusedCertificates reports whether b names PEM files but no connection uses TLS.
func (b Broker) HasUnusedCertificates() bool {
	return b.TLS != TLS{} && !b.UsesTLS() && !hasScheme(b.ManagementURL, "https")
}
