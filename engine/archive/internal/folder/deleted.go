package folder

import (
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// IsDeleted reports whether the contents of a folder without a manifest are what a deletion has left.
// Anything written after the deletion marker belongs to a new job with the same id.
func IsDeleted(contents []storage.Object) bool {
	marker := slices.IndexFunc(contents, func(o storage.Object) bool { return o.Key == manifest.DeletionMarker })
	return marker >= 0 && !slices.ContainsFunc(contents, func(o storage.Object) bool {
		return o.Modified.UnixMilli() > contents[marker].Modified.UnixMilli()
	})
}
