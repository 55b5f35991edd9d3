package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/archive/spool"
	"terraform-provider-rabbitmqbackup/engine/config"
)

const (
	exitDone        = 0
	exitFailed      = 1
	exitUsage       = 2
	exitPartial     = 3
	exitInterrupted = 130
)

var (
	errPartial           = errors.New("the backup is partial")
	errInterrupted error = &rewordedError{cause: context.Canceled, message: "interrupted"}
)

// usageError is a mistake in the command line or the configuration.
type usageError struct{ error }

func (e *usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return &usageError{fmt.Errorf(format, args...)} }

func exitCode(err error) int {
	_, isUsage := errors.AsType[*usageError](err)
	_, isSetting := errors.AsType[*config.FieldError](err)
	switch {
	case err == nil:
		return exitDone
	case errors.Is(err, errInterrupted):
		return exitInterrupted
	case isUsage, isSetting:
		return exitUsage
	case errors.Is(err, errPartial):
		return exitPartial
	default:
		return exitFailed
	}
}

// reword replaces the text of each [config.FieldError] in err, and keeps the rest.
func reword(err error, word func(*config.FieldError) string) error {
	var replacements []string
	for _, field := range config.FieldErrors(err) {
		replacements = append(replacements, field.Error(), word(field))
	}
	if len(replacements) == 0 {
		return err
	}
	return &rewordedError{cause: err, message: strings.NewReplacer(replacements...).Replace(err.Error())}
}

// withSpoolFlag is for the commands that take the spool's directory from a flag.
func withSpoolFlag(err error) error {
	failure, found := errors.AsType[*spool.WriteError](err)
	if !found {
		return err
	}
	byFlag := *failure
	byFlag.Setting = "--spool-dir"
	return &rewordedError{cause: err, message: strings.ReplaceAll(err.Error(), failure.Error(), byFlag.Error())}
}

// rewordedError has its cause's exit code, and a message of its own.
type rewordedError struct {
	cause   error
	message string
}

func (e *rewordedError) Error() string { return e.message }
func (e *rewordedError) Unwrap() error { return e.cause }
