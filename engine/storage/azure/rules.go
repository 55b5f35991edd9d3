package azure

import (
	"context"
	"errors"

	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/cloud"
)

// Rules reads the container's immutability policy and legal hold. It cannot report
// an account's lifecycle policy, which only Azure Resource Manager shows.
func (d driver) Rules(ctx context.Context) (storage.Rules, error) {
	properties, err := d.container.GetProperties(ctx, nil)
	err = translate(err)
	if refusal, ok := errors.AsType[*cloud.RefusalError](err); ok && errors.Is(err, storage.ErrDenied) {
		refusal.Remedy = "Sign in with a role or an account SAS that may read the container's properties"
	}
	return storage.Rules{Locks: value(properties.HasImmutabilityPolicy) || value(properties.HasLegalHold)}, err
}
