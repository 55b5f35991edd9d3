package gcs

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	gstorage "cloud.google.com/go/storage"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/iterator"

	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/cloud"
)

const (
	// chunkBytes is what a resumable upload holds in memory, and sends again
	// after a failure.
	chunkBytes    = 16 << 20
	chunkAttempts = 4
)

type driver struct{ bucket *gstorage.BucketHandle }

func (d driver) Upload(ctx context.Context, upload *cloud.Upload) error {
	object := d.bucket.Object(upload.Key)
	if !upload.Replace {
		object = object.If(gstorage.Conditions{DoesNotExist: true})
	}
	chunkSize := 0
	if upload.Parts() > 1 {
		// The chunks of a resumable upload are the SDK's, so it must retry them.
		chunkSize = chunkBytes
		object = object.Retryer(gstorage.WithPolicy(gstorage.RetryAlways), gstorage.WithMaxAttempts(chunkAttempts),
			gstorage.WithErrorFunc(func(err error) bool { return err != nil && cloud.IsTransient(translate(err)) }))
	}
	return upload.SendWhole(ctx, func(ctx context.Context, part cloud.Part) error {
		// Only cancelling abandons a write; Close would store what came so far.
		ctx, abandon := context.WithCancel(ctx)
		defer abandon()

		writer := object.NewWriter(ctx)
		writer.ChunkSize, writer.MD5, writer.DisableAutoChecksum = chunkSize, part.MD5, true
		writer.ContentType, writer.Metadata = "application/octet-stream", map[string]string{cloud.TokenField: upload.Token}
		if err := storage.Copy(ctx, writer, part.Body, upload.Size); err != nil {
			return translate(err)
		}
		return translate(writer.Close())
	})
}

func (d driver) Download(ctx context.Context, key string, offset int64) (io.ReadCloser, cloud.Info, error) {
	reader, err := d.bucket.Object(key).NewRangeReader(ctx, offset, -1)
	if err != nil {
		return nil, cloud.Info{}, translate(err)
	}
	return reader, cloud.Info{Object: storage.Object{Size: reader.Remain()}, Version: strconv.FormatInt(reader.Attrs.Generation, 10)}, nil
}

func (d driver) Head(ctx context.Context, key string) (cloud.Info, error) {
	attrs, err := d.bucket.Object(key).Attrs(ctx)
	if err != nil {
		return cloud.Info{}, translate(err)
	}
	until := attrs.RetentionExpirationTime
	if own := attrs.Retention; own != nil && own.RetainUntil.After(until) {
		until = own.RetainUntil
	}
	info := cloud.Info{Object: describe(attrs), Token: attrs.Metadata[cloud.TokenField]}
	info.Lock = cloud.DescribeLock(time.Now(), until, "", attrs.TemporaryHold || attrs.EventBasedHold)
	return info, nil
}

// describe never sets Archived: even the Archive class is read at once. Created
// is the time of the content; Updated also moves with the metadata.
func describe(attrs *gstorage.ObjectAttrs) storage.Object {
	return storage.Object{Key: attrs.Name, Size: attrs.Size, Modified: attrs.Created}
}

func (d driver) Page(ctx context.Context, query cloud.Query) (page cloud.Page, err error) {
	request := &gstorage.Query{Prefix: query.Prefix, Delimiter: query.Delimiter}
	if err := request.SetAttrSelection([]string{"Name", "Size", "Created"}); err != nil {
		return page, err
	}
	// The SDK's Pager would go on to further pages, to fill this one.
	entries := d.bucket.Objects(ctx, request)
	entries.PageInfo().Token, entries.PageInfo().MaxSize = query.Cursor, int(query.Limit)
	for more := true; more; more = entries.PageInfo().Remaining() > 0 {
		switch entry, err := entries.Next(); {
		case errors.Is(err, iterator.Done):
			return page, nil
		case err != nil:
			return page, translate(err)
		case entry.Prefix != "":
			page.Folders = append(page.Folders, entry.Prefix)
		default:
			page.Objects = append(page.Objects, describe(entry))
		}
	}
	page.Next = entries.PageInfo().Token
	return page, nil
}

func (d driver) Delete(ctx context.Context, key string) error {
	return translate(d.bucket.Object(key).Delete(ctx))
}

// translate turns the SDK's report of a refusal into a [*cloud.RefusalError].
func translate(err error) error {
	api, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		if errors.Is(err, gstorage.ErrObjectNotExist) || errors.Is(err, gstorage.ErrBucketNotExist) {
			return cloud.Refuse(http.StatusNotFound, "", "")
		}
		return err
	}
	// A refused download has its reason as a plain body.
	refusal := cloud.Refuse(api.Code, "", cmp.Or(api.Message, api.Body))
	if len(api.Errors) > 0 {
		refusal.Code = api.Errors[0].Reason
	}
	switch {
	case api.Code == http.StatusPreconditionFailed:
		refusal.Class, refusal.Message = storage.ErrExists, ""
	case refusal.Code == "retentionPolicyNotMet", refusal.Code == "objectUnderActiveHold",
		api.Code == http.StatusForbidden && strings.Contains(api.Message, "cannot be deleted"):
		refusal.Class, refusal.Remedy = storage.ErrLocked, "" // The message has the date.
	case refusal.Code == "rateLimitExceeded", refusal.Code == "userRateLimitExceeded":
		refusal.SetThrottled()
	case api.Code == http.StatusBadRequest && strings.Contains(api.Message, "MD5"), // Damaged on the way.
		api.Code == http.StatusGone: // A resumable upload must start again.
		refusal.Transient = true
	}
	return refusal
}
