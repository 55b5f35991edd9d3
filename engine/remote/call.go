package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/event"
)

// Call is one of the engine's calls, able to run in either process.
type Call[Request, Result any] struct {
	name  string
	local func(context.Context, Request, event.Observer) (Result, error)
}

func newCall[Request, Result any](
	name string, local func(context.Context, Request, event.Observer) (Result, error),
) Call[Request, Result] {
	return Call[Request, Result]{name: name, local: local}
}

// Do makes the call in a new executor process, or in this one if executor is
// the zero value. When ctx ends it waits for the job to stop safely.
func (c Call[Request, Result]) Do(ctx context.Context, executor Executor, req Request, observer event.Observer) (Result, error) {
	if executor.Path == "" {
		return c.local(ctx, req, observer)
	}
	var result Result
	argument, err := json.Marshal(req)
	if err != nil {
		return result, fmt.Errorf("encode the request: %w", err)
	}
	end, err := executor.run(ctx, request{Call: c.name, Argument: argument}, observer)
	if err != nil {
		return result, err
	}
	if end.Result != nil {
		if err := json.Unmarshal(end.Result, &result); err != nil {
			return result, fmt.Errorf("could not read the result from executor %s: %w. Install the rabbitmq-backup of the provider's release", executor.Path, err)
		}
	}
	if end.Failure != nil {
		return result, end.Failure
	}
	return result, nil
}

// handler is a [Call] of any type, as the executor sees it.
type handler interface {
	callName() string
	handle(ctx context.Context, argument json.RawMessage, observer event.Observer) (json.RawMessage, error)
}

func (c Call[Request, Result]) callName() string { return c.name }

func (c Call[Request, Result]) handle(ctx context.Context, argument json.RawMessage, observer event.Observer) (json.RawMessage, error) {
	var req Request
	decoder := json.NewDecoder(bytes.NewReader(argument))
	// A setting from a later release must not be ignored.
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&req); err != nil {
		return nil, incompatibleRequest(err)
	}
	result, err := c.local(ctx, req, observer)
	encoded, encodeErr := json.Marshal(result)
	return encoded, errors.Join(err, encodeErr)
}

// The calls, each documented in package engine.
var (
	PlanBackup    = newCall("plan_backup", engine.PlanBackup)
	Backup        = newCall("backup", engine.Backup)
	PlanRestore   = newCall("plan_restore", engine.PlanRestore)
	Restore       = newCall("restore", engine.Restore)
	ForgetRestore = newCall("forget_restore", engine.ForgetRestore)
	Describe      = newCall("describe", engine.Describe)
	Validate      = newCall("validate", engine.Validate)
	Status        = newCall("status", engine.Status)
	Definitions   = newCall("definitions", engine.Definitions)
	Prune         = newCall("prune", engine.Prune)
	Destroy       = newCall("destroy", engine.Destroy)
)

var served = []handler{
	PlanBackup, Backup, PlanRestore, Restore, ForgetRestore, Describe, Validate, Status, Definitions, Prune, Destroy,
}
