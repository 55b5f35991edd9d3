package cloud

import (
	"context"

	"terraform-provider-rabbitmqbackup/engine/storage"
)

// Rules implements [storage.RuleReader]. There are none unless the driver implements that too.
func (s *Store) Rules(ctx context.Context) (rules storage.Rules, err error) {
	reader, ok := s.driver.(storage.RuleReader)
	if !ok {
		return storage.Rules{}, nil
	}
	err = s.retry(ctx, func() (err error) {
		rules, err = reader.Rules(ctx)
		return err
	})
	if expires := rules.Expires; expires != nil {
		rules.Expires = func(object storage.Object) bool {
			object.Key = s.prefix + object.Key
			return expires(object)
		}
	}
	return rules, storage.Failure(s, "read the retention and lifecycle rules of", "", err)
}
