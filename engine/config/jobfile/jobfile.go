// Package jobfile reads a job from YAML.
//
// It walks the syntax tree itself, so that every error is reported at once with
// its line, values keep the text they were written in, and no message quotes a
// line that may hold a secret.
package jobfile

import (
	"fmt"
	"io"
	"reflect"
	"slices"
	"time"

	"github.com/goccy/go-yaml/ast"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// Options says what a file is read for.
type Options struct {
	// Mode is the kind of job that is about to run, or empty if none is.
	Mode config.Mode
	// Unused lists the paths of settings and sections that the caller has no need of.
	// They are left at their defaults, and their variables need not be set.
	Unused []string
	// Override applies the caller's flags, and may be nil. Flags has their names, by
	// the paths of the settings that they replace, which are then unused in the file.
	Override func(*config.Job)
	Flags    map[string]string
	// Variables lists the sections that take what they still lack from RABBITMQBACKUP_ variables.
	Variables []string
	// Prepare comes last, and returns the job's errors as [config.FieldError] values.
	Prepare func(*config.Job) error
	// LookupEnv resolves ${NAME}.
	LookupEnv func(name string) (string, bool)
	// Now is what {timestamp} in a new backup's id stands for.
	Now time.Time
}

// File is a job, and where its settings were written.
type File struct {
	Job config.Job
	// Overruled names the variables that are set, and lost to the file or a flag.
	Overruled []string

	name  string
	lines map[string]int
	// origins has the flag or variable of each setting that one of them gave.
	origins map[string]string
	// expanded has the names that the file uses as ${NAME}.
	expanded map[string]bool
	// hasGeneratedID means that backup_id has {timestamp} in it.
	hasGeneratedID bool
}

// Read returns the job in r, or each of its errors as an [Error], joined. name is for messages.
func Read(name string, r io.Reader, options Options) (*File, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("could not read the configuration file: %w", err)
	}
	root, problem := parse(text)
	if problem != nil {
		problem.File = name
		return nil, problem
	}
	found := aliases{anchors: map[string]ast.Node{}, targets: map[*ast.AliasNode]ast.Node{}}
	ast.Walk(found, root)
	d := newDecoder(name, options)
	d.aliases = found.targets
	d.decode(root, reflect.ValueOf(&d.file.Job).Elem(), place{line: 1})
	if d.exhausted() {
		return nil, &Error{File: name, Problem: "its aliases and variables expand to more than 8 MiB. Use fewer aliases or smaller values"}
	}
	return d.complete()
}

func newDecoder(name string, options Options) *decoder {
	file := &File{Job: config.Default(), name: name, lines: map[string]int{}, origins: map[string]string{}, expanded: map[string]bool{}}
	return &decoder{file: file, options: options, unread: map[string]bool{}}
}

// complete adds what does not come from the file, and checks the job.
func (d *decoder) complete() (*File, error) {
	file, options := d.file, d.options
	if err := file.applyMode(options.Mode); err != nil {
		return nil, err
	}
	file.applyMetricsDefault()
	file.applyCheckpointDefault()
	unreadable := file.applyOverrides(options)

	problems := d.problems
	for _, field := range slices.Concat(unreadable, file.checkSafeguards(), config.FieldErrors(options.Prepare(&file.Job))) {
		if !d.alreadyReported(field.Path) {
			problems = append(problems, file.Locate(field))
		}
	}
	if len(problems) > 0 {
		return nil, join(problems)
	}
	return file, nil
}

func (f *File) has(path string) bool { return f.lines[path] > 0 }

// applyMode gives the job the mode that is about to run, unless the file disagrees.
func (f *File) applyMode(running config.Mode) error {
	switch written := f.Job.Mode; {
	case running == "" || written == "" || written == running:
		f.Job.Mode = running
		return nil
	case written == config.ModeBackup || written == config.ModeRestore:
		return f.errorAt("mode", fmt.Sprintf("the file describes a %s, but this is the %s command. Use another file or command", written, running))
	default:
		return f.errorAt("mode", fmt.Sprintf("%q is not known. Write exactly backup or restore", written))
	}
}

// applyMetricsDefault opens no port for a section that asks only for a text file.
func (f *File) applyMetricsDefault() {
	server := []string{"metrics.enabled", "metrics.port", "metrics.bind_address", "metrics.path"}
	if f.Job.Metrics != nil && f.has("metrics.textfile") && !slices.ContainsFunc(server, f.has) {
		f.Job.Metrics.Enabled = false
	}
}

// applyCheckpointDefault keeps a restore's progress in the state directory unless the
// file names a place: a run from another working directory must find it.
func (f *File) applyCheckpointDefault() {
	if f.Job.Mode == config.ModeRestore && f.Job.OffsetStorage != nil && !f.has("offset_storage.db_path") {
		f.Job.OffsetStorage.DBPath = ""
	}
}
