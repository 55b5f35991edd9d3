package gcs

import (
	"context"
	"errors"
	"slices"
	"strings"

	gstorage "cloud.google.com/go/storage"

	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/cloud"
)

// Rules reads the bucket's lifecycle. Its retention policy shows on each object.
func (d driver) Rules(ctx context.Context) (storage.Rules, error) {
	bucket, err := d.bucket.Attrs(ctx)
	if err != nil {
		err = translate(err)
		if refusal, ok := errors.AsType[*cloud.RefusalError](err); ok && errors.Is(err, storage.ErrDenied) {
			refusal.Remedy = "Grant the permission storage.buckets.get"
		}
		return storage.Rules{}, err
	}
	return storage.Rules{Expires: func(object storage.Object) bool {
		return slices.ContainsFunc(bucket.Lifecycle.Rules, func(rule gstorage.LifecycleRule) bool { return mayDelete(rule, object) })
	}}, nil
}

// mayDelete takes a condition on age or storage class as met, because both change with time.
func mayDelete(rule gstorage.LifecycleRule, object storage.Object) bool {
	c := rule.Condition
	matches := func(parts []string, has func(key, part string) bool) bool {
		return len(parts) == 0 || slices.ContainsFunc(parts, func(part string) bool { return has(object.Key, part) })
	}
	onlyNoncurrent := c.Liveness == gstorage.Archived || c.NumNewerVersions > 0 || c.DaysSinceNoncurrentTime > 0 || !c.NoncurrentTimeBefore.IsZero()
	// This store gives no object a custom time.
	needsCustomTime := c.DaysSinceCustomTime > 0 || !c.CustomTimeBefore.IsZero()
	return rule.Action.Type == gstorage.DeleteAction && !onlyNoncurrent && !needsCustomTime &&
		(c.CreatedBefore.IsZero() || object.Modified.Before(c.CreatedBefore)) &&
		matches(c.MatchesPrefix, strings.HasPrefix) && matches(c.MatchesSuffix, strings.HasSuffix)
}
