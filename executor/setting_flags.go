package main

import (
	"encoding"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// settingFlags are flags that each replace one setting of a job.
type settingFlags struct {
	cmd *cobra.Command
	// values is what the flags write to.
	values config.Job
	// names has each flag's name, by the dotted path of its setting.
	names map[string]string
}

func newSettingFlags(cmd *cobra.Command) *settingFlags {
	return &settingFlags{cmd: cmd, values: config.Default(), names: map[string]string{}}
}

// name records which setting a flag replaces, and returns the flag's name.
func (s *settingFlags) name(flag, path string) string {
	s.names[path] = flag
	return flag
}

// given returns the flags on the command line, by the paths of their settings.
func (s *settingFlags) given() map[string]string {
	given := map[string]string{}
	for path, name := range s.names {
		if s.cmd.Flags().Changed(name) {
			given[path] = "--" + name
		}
	}
	return given
}

func (s *settingFlags) applyTo(job *config.Job) {
	job.CopySettings(&s.values, slices.Collect(maps.Keys(s.given()))...)
}

// addChoiceFlag leaves it to the job's validation to refuse another value.
func addChoiceFlag[S ~string](cmd *cobra.Command, setting *S, name, usage string, choices ...S) {
	cmd.Flags().Var(choiceValue[S]{setting}, name, usage)
	texts := make([]string, len(choices))
	for i, choice := range choices {
		texts[i] = string(choice)
	}
	completeWith(cmd, name, texts...)
}

type choiceValue[S ~string] struct{ setting *S }

func (v choiceValue[S]) String() string { return string(*v.setting) }

func (choiceValue[S]) Type() string { return "string" }

func (v choiceValue[S]) Set(text string) error {
	*v.setting = S(text)
	return nil
}

// parseInto returns the function of a flag whose setting is nil until the flag is given.
func parseInto[T any, P interface {
	*T
	encoding.TextUnmarshaler
}](setting *P) func(string) error {
	return func(text string) error {
		*setting = new(T)
		return (*setting).UnmarshalText([]byte(text))
	}
}
