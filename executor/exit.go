package main

import (
	"context"
	"errors"
	"fmt"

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

// usageError is a fault in the command line or the configuration.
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
