// Package jobfile reads a job from YAML.
//
// It walks the syntax tree itself, so that every fault is reported at once with
// its line, values keep the text they were written in, and no message quotes a
// line that may hold a secret.
package jobfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// Options says what a file is read for.
type Options struct {
	// Mode is the kind of job that is about to run, or empty if none is.
	Mode config.Mode
	// Unused lists top-level keys that the caller has no need of. They are
	// left at their defaults, and their variables need not be set.
	Unused []string
	// Prepare applies the caller's overrides to the job, and returns its faults
	// as [config.FieldError] values.
	Prepare func(*config.Job) error
	// LookupEnv resolves ${NAME}.
	LookupEnv func(name string) (string, bool)
	// Now is what {timestamp} in a new backup's id stands for.
	Now time.Time
}

// File is a job, and where its settings were written.
type File struct {
	Job config.Job

	name  string
	lines map[string]int
}

// Error is a mistake at a place in a file.
type Error struct {
	File string
	// Line is 0 for what the file lacks altogether.
	Line int
	// Path is the setting's dotted name, or empty for a fault of syntax.
	Path    string
	Problem string
}

func (f *Error) Error() string {
	place := f.File
	if f.Line > 0 {
		place += fmt.Sprintf(": line %d", f.Line)
	}
	if f.Path != "" {
		place += ": " + f.Path
	}
	return place + ": " + f.Problem
}

// Read returns the job in r, or each of its faults as an [Error], joined. name is for messages.
func Read(name string, r io.Reader, options Options) (*File, error) {
	root, err := parse(name, r)
	if err != nil {
		return nil, err
	}
	file := &File{Job: config.Default(), name: name, lines: map[string]int{}}
	d := newDecoder(file, root, options)
	d.decode(root, reflect.ValueOf(&file.Job).Elem(), place{line: 1})
	if d.exhausted() {
		return nil, &Error{File: name, Problem: "its aliases and variables expand to more than 8 MiB; simplify it"}
	}
	if err := file.settleMode(options.Mode); err != nil {
		return nil, err
	}
	file.settleMetrics()
	file.settleCheckpoint()

	faults := d.faults
	for _, field := range slices.Concat(file.checkTLS(), file.checkSafeguards(), config.FieldErrors(options.Prepare(&file.Job))) {
		if !d.explains(field.Path) {
			faults = append(faults, file.Locate(field))
		}
	}
	if len(faults) > 0 {
		return nil, join(faults)
	}
	return file, nil
}

func join(faults []*Error) error {
	const mostShown = 50
	slices.SortStableFunc(faults, func(a, b *Error) int { return cmp.Compare(a.Line, b.Line) })
	var errs []error
	for _, fault := range faults[:min(len(faults), mostShown)] {
		errs = append(errs, fault)
	}
	if len(faults) > mostShown {
		errs = append(errs, fmt.Errorf("and %d more", len(faults)-mostShown))
	}
	return errors.Join(errs...)
}

// Locate gives a fault in a setting its place in the file.
func (f *File) Locate(field *config.FieldError) *Error { return f.fault(field.Path, field.Problem) }

// fault points at the setting, or at the nearest section that is written.
func (f *File) fault(path, problem string) *Error {
	written := path
	for written != "" && !f.has(written) {
		written = written[:max(0, strings.LastIndex(written, "."))]
	}
	return &Error{File: f.name, Line: f.lines[written], Path: path, Problem: problem}
}

func (f *File) has(path string) bool { return f.lines[path] > 0 }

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

// settleMode gives the job the mode that is about to run, unless the file disagrees.
func (f *File) settleMode(running config.Mode) error {
	switch written := f.Job.Mode; {
	case running == "" || written == "" || written == running:
		f.Job.Mode = running
		return nil
	case written == config.ModeBackup || written == config.ModeRestore:
		return f.fault("mode", fmt.Sprintf("is %q, but this is the %s command; use another file or command", written, running))
	default:
		return f.fault("mode", fmt.Sprintf("%q is not known; write exactly backup or restore", written))
	}
}

// settleMetrics opens no port for a section that asks only for a text file.
func (f *File) settleMetrics() {
	server := []string{"metrics.enabled", "metrics.port", "metrics.bind_address", "metrics.path"}
	if f.Job.Metrics != nil && f.has("metrics.textfile") && !slices.ContainsFunc(server, f.has) {
		f.Job.Metrics.Enabled = false
	}
}

// settleCheckpoint keeps a restore's progress in the state directory unless the
// file names a place: a run from another working directory must find it.
func (f *File) settleCheckpoint() {
	if f.Job.Mode == config.ModeRestore && f.Job.OffsetStorage != nil && !f.has("offset_storage.db_path") {
		f.Job.OffsetStorage.DBPath = ""
	}
}

// checkSafeguards refuses one that is written but empty, as a variable or a
// template leaves it. The job would go without, and seem to have succeeded.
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
