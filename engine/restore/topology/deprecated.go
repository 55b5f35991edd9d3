package topology

import (
	"cmp"
	"context"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// The deprecated features that definitions can use, by the broker's names.
const (
	transientQueues = "transient_nonexcl_queues"
	masterLocators  = "queue_master_locator"
)

func usesDeprecatedFeature(o definitions.Object) bool {
	return isTransientQueue(o) ||
		o.Kind == definitions.KindQueue && o.Queue().Arguments.Has("x-"+masterLocator) ||
		o.IsPolicy() && o.Policy().Definition.Has(masterLocator)
}

// deniedByDefault holds for a feature of which the broker says nothing, as it
// will once the feature has been removed.
func deniedByDefault(version broker.Version) map[string]bool {
	denied := version.AtLeast(4, 3)
	return map[string]bool{transientQueues: denied, masterLocators: denied}
}

// readDeniedFeatures asks the broker, because its configuration can permit or deny each feature.
func readDeniedFeatures(ctx context.Context, client *management.Client, version broker.Version) (map[string]bool, error) {
	var features []struct {
		Name, State string
		Phase       string `json:"deprecation_phase"`
	}
	err := management.Retry(ctx, func() error { return client.Get(ctx, "/deprecated-features", &features) })
	if err != nil && !management.IsNotFound(err) && !management.IsDenied(err) {
		return nil, err
	}
	denied := deniedByDefault(version)
	for _, feature := range features {
		// Older releases give the default alone, not what is configured.
		denied[feature.Name] = !strings.HasPrefix(cmp.Or(feature.State, feature.Phase), "permitted")
	}
	return denied, nil
}
