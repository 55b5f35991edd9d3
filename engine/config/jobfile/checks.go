package jobfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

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

const filterPath = "restore.messages"

// checkSafeguards refuses a checksum, filter, encryption or TLS that is written but would not
// apply, as a variable or a template may leave it. The job would run unprotected.
func (f *File) checkSafeguards() (problems []*config.FieldError) {
	add := func(path, problem string) {
		problems = append(problems, &config.FieldError{Path: path, Problem: problem})
	}
	if f.hasGeneratedID && f.Job.Backup.Drains() {
		add("backup_id", "has "+Timestamp+", so with backup.drain every retry or repeat of the job would begin a new drain. Give the drain a fixed id")
	}
	checkTLS := func(section string, broker config.Broker) {
		if enabled := section + ".tls.enabled"; broker.HasUnusedCertificates() && !f.isGiven(enabled) {
			add(enabled, "is missing, so the certificates would not be used. Set it to true or false")
		}
	}
	if f.Job.Source != nil {
		checkTLS("source", f.Job.Source.Broker)
	}
	if f.Job.Target != nil {
		checkTLS("target", *f.Job.Target)
	}
	if f.has("manifest_checksum") && f.Job.ManifestChecksum == "" {
		add("manifest_checksum", "is empty, so any backup would be accepted. Fill it in or remove it")
	}
	if m := f.Job.Restore.Messages; f.has(filterPath) && m.RoutingKeys == nil && m.Headers == nil && m.MessageIDs == nil {
		add(filterPath, config.SelectsEveryMessage)
	}
	if keys := f.Job.Encryption; f.Job.Mode == config.ModeBackup && f.has("encryption") && len(keys.Recipients) == 0 && keys.Identity == "" {
		add("encryption.recipients", "is empty, so the backup would not be encrypted. Add a public key, or remove the section")
	}
	return problems
}

// Error is a mistake at a place in a file.
type Error struct {
	// File is empty if the setting came from elsewhere. Path is then its flag or variable, if it has one.
	File string
	// Line is 0 for what the file lacks altogether.
	Line int
	// Path is the setting's dotted name, or empty for a syntax error.
	Path    string
	Problem string
}

func (e *Error) Error() string {
	if e.File == "" {
		return e.Path + ": " + e.Problem
	}
	where := e.File
	if e.Line > 0 {
		where += fmt.Sprintf(": line %d", e.Line)
	}
	if e.Path != "" {
		where += ": " + e.Path
	}
	return where + ": " + e.Problem
}

// join lists the first errors in the order of their lines.
func join(problems []*Error) error {
	const maxShown = 50
	slices.SortStableFunc(problems, func(a, b *Error) int { return cmp.Compare(a.Line, b.Line) })
	var errs []error
	for _, problem := range problems[:min(len(problems), maxShown)] {
		errs = append(errs, problem)
	}
	if len(problems) > maxShown {
		errs = append(errs, fmt.Errorf("and %d more", len(problems)-maxShown))
	}
	return errors.Join(errs...)
}

// Locate adds the file and line to an error in a setting.
func (f *File) Locate(field *config.FieldError) *Error { return f.errorAt(field.Path, field.Problem) }

// errorAt points at the setting's flag, variable or line, or at the nearest section that is written.
func (f *File) errorAt(path, problem string) *Error {
	if origin := f.origins[path]; origin != "" {
		return &Error{Path: origin, Problem: problem}
	}
	written := path
	for written != "" && !f.has(written) {
		written = parent(written)
	}
	return &Error{File: f.name, Line: f.lines[written], Path: path, Problem: problem}
}
