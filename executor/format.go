package main

import (
	"encoding/json"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"terraform-provider-rabbitmqbackup/executor/display"
)

// format is a flag's choice between text and JSON.
type format string

const (
	formatText = "text"
	formatJSON = "json"
)

func addFormatFlag(cmd *cobra.Command) *format {
	f := new(format(formatText))
	cmd.Flags().VarP(f, "format", "f", "how the result is written")
	completeWith(cmd, "format", formatText, formatJSON)
	return f
}

func (f *format) String() string { return string(*f) }

func (*format) Type() string { return "text|json" }

func (f *format) Set(value string) error {
	if value != formatText && value != formatJSON {
		return errors.New("use text or json")
	}
	*f = format(value)
	return nil
}

// print writes result as JSON, or calls text.
func (f *format) print(w io.Writer, result any, text func(io.Writer) error) error {
	w = display.Escaping(w)
	if *f == formatText {
		return text(w)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

func completeWith(cmd *cobra.Command, flag string, choices ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}
