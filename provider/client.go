package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/remote"
	"terraform-provider-rabbitmqbackup/provider/binding"
)

var errStopping = errors.New("the provider is stopping")

// client is what resources share: the provider block, and the running calls.
type client struct {
	settings settings
	// unknown lists the settings that will not be known until apply.
	unknown binding.Unknown

	jobOwners  jobOwners
	newBackups newBackups
	// The client keeps these, because the framework creates a new resource value for each call.
	replacedBackups, replacedRestores predecessors

	// stopping ends when the process must exit.
	stopping context.Context
	cancel   context.CancelFunc
	// running is held for reading by each call.
	running sync.RWMutex
}

// unknownSettings returns what is not yet known of the settings that every
// call needs, and of the given sections.
func (c *client) unknownSettings(sections ...string) binding.Unknown {
	return c.unknown.Only(append(sections, storageSection, encryptionSection, executorSection)...)
}

// target returns the broker to restore into, or nil if the provider has none or
// does not know it yet.
func (c *client) target() *config.Broker {
	if c.settings.Target == (config.Broker{}) || c.unknown.Touches(targetSection) {
		return nil
	}
	return &c.settings.Target
}

// address returns the host and port of the broker in a section of the provider
// block, or "" if that is not set or not known yet.
func (c *client) address(section string) string {
	// TLS decides the default port.
	if !c.knows(section, "tls", "tls.enabled") {
		return ""
	}
	return c.broker(section).Address()
}

func (c *client) broker(section string) config.Broker {
	if section == sourceSection {
		return c.settings.Source
	}
	return c.settings.Target
}

// knows reports whether these keys of a section of the provider block are known.
func (c *client) knows(section string, keys ...string) bool {
	isUnknown := func(key string) bool { return slices.Contains(c.unknown, section+"."+key) }
	return !slices.Contains(c.unknown, section) && !slices.ContainsFunc(keys, isUnknown)
}

// call makes an engine call, in the executor if one is set, and logs to Terraform.
func call[Request, Result any](ctx context.Context, c *client, op remote.Call[Request, Result], req Request) (Result, error) {
	return callWithEvents(ctx, c, op, req, nil)
}

// callWithEvents is [call] with a receiver of the job's events.
func callWithEvents[Request, Result any](
	ctx context.Context, c *client, op remote.Call[Request, Result], req Request, onEvent func(event.Event),
) (Result, error) {
	c.running.RLock()
	defer c.running.RUnlock()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.stopping, func() { cancel(errStopping) })()

	result, err := op.Do(ctx, remote.Executor(c.settings.Executor), req, event.Observer{Logger: newLogger(ctx), OnEvent: onEvent})
	if cause := context.Cause(ctx); err != nil && cause != nil && !errors.Is(err, cause) {
		err = fmt.Errorf("%w.\nThe work ended with this error: %w", cause, err)
	}
	return result, err
}
