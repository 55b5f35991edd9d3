package topology

import (
	"slices"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// Target has the facts that a plan needs about the broker.
type Target struct {
	Version       broker.Version
	ExchangeTypes []string
	// Plugins says which of [Prepared.NeededPlugins] are enabled. It is empty if the broker does not list them.
	Plugins map[string]bool
	// Permitted is what the broker says of each deprecated feature.
	Permitted map[string]bool
	Manager   Manager
	// Publisher is the user of the AMQP login.
	Publisher string
	// BindsAsPublisher means that typed bindings are wanted, and that AMQP refuses the manager's login.
	BindsAsPublisher bool
	// Current has the destination vhosts. It is nil without management access.
	Current *definitions.Document
}

// Manager is the login to the management API.
type Manager struct {
	Name                           string
	Tags                           []string
	IsAdministrator, IsPolicymaker bool
	// IsToken matters because a token's scopes are not the permissions of a user of the same name.
	IsToken bool
	// Setting names the setting that chose this login.
	Setting string
}

func (m Manager) mayWrite(o definitions.Object) bool {
	if o.Kind == definitions.KindPolicy || o.IsLink() {
		return m.IsAdministrator || m.IsPolicymaker
	}
	// A vhost is never left out, because nothing can be restored without it.
	return m.IsAdministrator || o.IsResource() || o.Kind == definitions.KindBinding || o.Kind == definitions.KindVhost
}

// The deprecated features that definitions can use, by the broker's names.
const (
	transientQueues = "transient_nonexcl_queues"
	masterLocators  = "queue_master_locator"
)

// denies goes by the release if the broker does not list the feature, as it will not once the feature is removed.
func (t Target) denies(feature string) bool {
	if permitted, listed := t.Permitted[feature]; listed {
		return !permitted
	}
	return t.Version.AtLeast(4, 3)
}

// UsesDeprecatedFeatures reports whether a plan needs [Target.Permitted].
func (p *Prepared) UsesDeprecatedFeatures() bool {
	return slices.ContainsFunc(p.Wanted.Objects, func(o definitions.Object) bool {
		return isTransientQueue(o) ||
			o.Kind == definitions.KindQueue && o.Queue().Arguments.Has("x-"+masterLocator) ||
			o.IsPolicy() && o.Policy().Definition.Has(masterLocator)
	})
}

// NeededPlugins returns the bundled plugins that the wanted policies and parameters need.
func (p *Prepared) NeededPlugins() []string {
	var needed []string
	for key := range extensionsIn(p.Wanted) {
		if plugin := pluginOf(key.name); plugin != "" {
			needed = append(needed, plugin)
		}
	}
	return needed
}
