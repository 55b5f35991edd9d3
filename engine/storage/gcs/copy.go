package gcs

import (
	"context"

	gstorage "cloud.google.com/go/storage"
)

func (d driver) Copy(ctx context.Context, from, to string) error {
	copier := d.bucket.Object(to).If(gstorage.Conditions{DoesNotExist: true}).CopierFrom(d.bucket.Object(from))
	copier.ContentType = "application/octet-stream"
	_, err := copier.Run(ctx)
	return translate(err)
}
