package jobfile

import (
	"maps"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// WithoutFile returns the job that only the caller's overrides and the variables describe. Its errors are as those of [Read].
func WithoutFile(options Options) (*File, error) {
	return newDecoder("", options).complete()
}

// applyOverrides gives a setting the first that there is of a flag, the file's value and a variable.
func (f *File) applyOverrides(options Options) (problems []*config.FieldError) {
	maps.Copy(f.origins, options.Flags)
	if options.Override != nil {
		options.Override(&f.Job)
	}
	getenv := func(name string) string {
		value, _ := options.LookupEnv(name)
		return value
	}
	for _, section := range options.Variables {
		use, err := f.Job.FillFromEnvironment(section, getenv, f.isGiven)
		unreadable := config.FieldErrors(err)
		for _, path := range use.Used {
			f.origins[path] = config.Variable(path)
		}
		for _, field := range unreadable {
			f.origins[field.Path] = config.Variable(field.Path)
		}
		for _, path := range use.Overruled {
			if name := config.Variable(path); !f.expanded[name] {
				f.Overruled = append(f.Overruled, name)
			}
		}
		problems = append(problems, unreadable...)
	}
	return problems
}

// isGiven reports whether the file, a flag or a variable has the setting.
func (f *File) isGiven(path string) bool { return f.has(path) || f.origins[path] != "" }

// UnknownVariables is [config.UnknownVariables] without those that the file uses as ${NAME}. f may be nil.
func (f *File) UnknownVariables(environ []string) []string {
	return config.UnknownVariables(slices.DeleteFunc(slices.Clone(environ), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return f != nil && f.expanded[name]
	}))
}
