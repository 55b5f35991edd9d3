package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/cloud"
)

const (
	// earliestTiering is the least age at which Intelligent-Tiering archives.
	earliestTiering = 90 * 24 * time.Hour
	concurrentHeads = 16
)

func (d *driver) Download(ctx context.Context, key string, offset int64) (io.ReadCloser, cloud.Info, error) {
	input := &awss3.GetObjectInput{Bucket: d.bucket, Key: &key}
	if offset > 0 {
		input.Range = new(fmt.Sprintf("bytes=%d-", offset))
	}
	object, err := d.client.GetObject(ctx, input, d.inRegion)
	if err != nil {
		return nil, cloud.Info{}, d.translate(err)
	}
	return object.Body, cloud.Info{Object: storage.Object{Size: aws.ToInt64(object.ContentLength)}, Version: aws.ToString(object.ETag)}, nil
}

func (d *driver) Head(ctx context.Context, key string) (cloud.Info, error) {
	object, err := d.head(ctx, key)
	if err != nil {
		return cloud.Info{}, err
	}
	restored := strings.Contains(aws.ToString(object.Restore), `ongoing-request="false"`)
	return cloud.Info{
		Object: storage.Object{
			Size:     aws.ToInt64(object.ContentLength),
			Modified: aws.ToTime(object.LastModified),
			Archived: isOffline(object.StorageClass) && !restored || object.ArchiveStatus != "",
			Lock:     describeLock(object),
			Expires:  object.Expiration != nil,
		},
		Token: object.Metadata[cloud.TokenField],
	}, nil
}

func (d *driver) head(ctx context.Context, key string) (*awss3.HeadObjectOutput, error) {
	object, err := d.client.HeadObject(ctx, &awss3.HeadObjectInput{Bucket: d.bucket, Key: &key}, d.inRegion)
	err = d.translate(err)
	if hasStatus(err, http.StatusBadRequest) || hasStatus(err, http.StatusForbidden) {
		// The answer to a HEAD has no body, so only a GET is told the reason.
		body, _, reason := d.Download(ctx, key, 0)
		if reason != nil {
			return nil, reason
		}
		_ = body.Close()
	}
	return object, err
}

func isOffline(class types.StorageClass) bool {
	return class == types.StorageClassGlacier || class == types.StorageClassDeepArchive
}

func (d *driver) Page(ctx context.Context, query cloud.Query) (cloud.Page, error) {
	listed, err := d.client.ListObjectsV2(ctx, &awss3.ListObjectsV2Input{
		Bucket: d.bucket, Prefix: &query.Prefix, MaxKeys: &query.Limit,
		Delimiter: optional(query.Delimiter), ContinuationToken: optional(query.Cursor),
		OptionalObjectAttributes: []types.OptionalObjectAttributes{types.OptionalObjectAttributesRestoreStatus},
	}, d.inRegion)
	if err != nil {
		return cloud.Page{}, d.translate(err)
	}
	page := cloud.Page{Next: aws.ToString(listed.NextContinuationToken)}
	if aws.ToBool(listed.IsTruncated) && page.Next == "" {
		return cloud.Page{}, &cloud.RefusalError{
			Status: http.StatusOK, Message: "the listing is incomplete, and has no continuation token",
			Remedy: "Use a service that supports ListObjectsV2",
		}
	}
	for _, folder := range listed.CommonPrefixes {
		page.Folders = append(page.Folders, aws.ToString(folder.Prefix))
	}
	page.Objects, err = d.describe(ctx, listed.Contents)
	return page, err
}

func (d *driver) describe(ctx context.Context, listed []types.Object) ([]storage.Object, error) {
	objects := make([]storage.Object, len(listed))
	var heads errgroup.Group
	heads.SetLimit(concurrentHeads)
	for i, entry := range listed {
		restored := entry.RestoreStatus != nil && entry.RestoreStatus.RestoreExpiryDate != nil
		objects[i] = storage.Object{
			Key: aws.ToString(entry.Key), Size: aws.ToInt64(entry.Size), Modified: aws.ToTime(entry.LastModified),
			Archived: isOffline(types.StorageClass(entry.StorageClass)) && !restored,
		}
		// A listing does not say which tier Intelligent-Tiering has chosen.
		if entry.StorageClass == types.ObjectStorageClassIntelligentTiering && time.Since(objects[i].Modified) > earliestTiering {
			heads.Go(func() error {
				info, err := d.Head(ctx, objects[i].Key)
				objects[i].Archived = info.Archived
				if errors.Is(err, storage.ErrNotFound) {
					return nil
				}
				return err
			})
		}
	}
	return objects, heads.Wait()
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
