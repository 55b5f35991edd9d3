package s3

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/cloud"
)

const (
	// maxProbeBytes is the most that is sent twice to test a service.
	maxProbeBytes = 256 << 10
	abortTimeout  = 3 * time.Second
)

// conditions is what is known of the service's create-only writes. Some
// compatible services reject If-None-Match and some ignore it, so until one is
// seen to honour it, each create first looks whether its key is free.
type conditions struct {
	honoured, rejected, probed atomic.Bool
}

func (d *driver) Upload(ctx context.Context, upload *cloud.Upload) error {
	// Looking first also avoids a large upload that would be refused at its end.
	if !upload.Replace && (!d.conditions.honoured.Load() || upload.Parts() > 1) {
		if err := upload.Retry(ctx, func() error { return d.checkFree(ctx, upload.Key) }); err != nil {
			return err
		}
	}
	if upload.Parts() > 1 {
		return d.uploadParts(ctx, upload)
	}
	return upload.SendWhole(ctx, func(ctx context.Context, part cloud.Part) error {
		err := d.put(ctx, upload, part)
		if err == nil && !upload.Replace && upload.Size <= maxProbeBytes && d.conditions.needProbe() {
			// Repeating a write that has just succeeded is harmless either way.
			d.conditions.honoured.Store(errors.Is(d.put(ctx, upload, part), storage.ErrExists))
		}
		return err
	})
}

func (c *conditions) needProbe() bool {
	return !c.honoured.Load() && !c.rejected.Load() && !c.probed.Swap(true)
}

// write makes the request that creates upload's object, with the If-None-Match
// that it needs and the service takes.
func (c *conditions) write(upload *cloud.Upload, request func(ifNoneMatch *string) error) error {
	if upload.Replace || c.rejected.Load() {
		return request(nil)
	}
	err := request(new("*"))
	if hasStatus(err, http.StatusNotImplemented) && !c.honoured.Load() {
		c.rejected.Store(true)
		return request(nil)
	}
	return err
}

func (d *driver) checkFree(ctx context.Context, key string) error {
	_, err := d.head(ctx, key)
	if errors.Is(err, storage.ErrNotFound) {
		return nil
	}
	return cmp.Or(err, storage.ErrExists)
}

func (d *driver) put(ctx context.Context, upload *cloud.Upload, part cloud.Part) error {
	return d.conditions.write(upload, func(ifNoneMatch *string) error {
		_, err := d.client.PutObject(ctx, &awss3.PutObjectInput{
			Bucket: d.bucket, Key: &upload.Key, IfNoneMatch: ifNoneMatch,
			Metadata: map[string]string{cloud.TokenField: upload.Token},
			Body:     io.NewSectionReader(part.Body, 0, upload.Size), ContentLength: &upload.Size, ContentMD5: contentMD5(part),
		}, d.inRegion, unsignedPayload)
		return d.translate(err)
	})
}

func (d *driver) uploadParts(ctx context.Context, upload *cloud.Upload) error {
	var started *awss3.CreateMultipartUploadOutput
	err := upload.Retry(ctx, func() (err error) {
		started, err = d.client.CreateMultipartUpload(ctx, &awss3.CreateMultipartUploadInput{
			Bucket: d.bucket, Key: &upload.Key, Metadata: map[string]string{cloud.TokenField: upload.Token},
		}, d.inRegion)
		return d.translate(err)
	})
	if err != nil {
		return err
	}
	if err = d.finishParts(ctx, upload, started.UploadId); err != nil {
		// Parts are invisible but billed. A lifecycle rule removes any that stay.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
		defer cancel()
		_, _ = d.client.AbortMultipartUpload(ctx, &awss3.AbortMultipartUploadInput{
			Bucket: d.bucket, Key: &upload.Key, UploadId: started.UploadId,
		}, d.inRegion)
	}
	return err
}

func (d *driver) finishParts(ctx context.Context, upload *cloud.Upload, id *string) error {
	parts := make([]types.CompletedPart, upload.Parts())
	err := upload.SendParts(ctx, func(ctx context.Context, part cloud.Part) error {
		number := new(int32(part.Index + 1))
		sent, err := d.client.UploadPart(ctx, &awss3.UploadPartInput{
			Bucket: d.bucket, Key: &upload.Key, UploadId: id, PartNumber: number,
			Body: part.Body, ContentLength: new(part.Body.Size()), ContentMD5: contentMD5(part),
		}, d.inRegion, unsignedPayload)
		if err == nil {
			parts[part.Index] = types.CompletedPart{PartNumber: number, ETag: sent.ETag}
		}
		return d.translate(err)
	})
	if err != nil {
		return err
	}
	return upload.Retry(ctx, func() error {
		return d.conditions.write(upload, func(ifNoneMatch *string) error {
			_, err := d.client.CompleteMultipartUpload(ctx, &awss3.CompleteMultipartUploadInput{
				Bucket: d.bucket, Key: &upload.Key, UploadId: id, IfNoneMatch: ifNoneMatch,
				MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
			}, d.inRegion)
			return d.translate(err)
		})
	})
}

func contentMD5(part cloud.Part) *string { return new(base64.StdEncoding.EncodeToString(part.MD5)) }

// Delete looks before it deletes, because S3 accepts the deletion of a locked
// object: it hides the object behind a marker, and goes on charging for it.
func (d *driver) Delete(ctx context.Context, key string) error {
	object, err := d.head(ctx, key)
	if err != nil {
		return err
	}
	if lock := describeLock(object); lock != "" {
		return fmt.Errorf("%w: %s", storage.ErrLocked, lock)
	}
	// Only a versioned object can be locked.
	if object.VersionId != nil && !d.seesLocks.Load() {
		if err := d.checkSeesLocks(ctx, key); err != nil {
			return err
		}
	}
	_, err = d.client.DeleteObject(ctx, &awss3.DeleteObjectInput{Bucket: d.bucket, Key: &key}, d.inRegion)
	return d.translate(err)
}

func describeLock(object *awss3.HeadObjectOutput) string {
	now, ok := awsmiddleware.GetServerTime(object.ResultMetadata)
	if !ok {
		now = time.Now()
	}
	return cloud.DescribeLock(now, aws.ToTime(object.ObjectLockRetainUntilDate), string(object.ObjectLockMode),
		object.ObjectLockLegalHoldStatus == types.ObjectLockLegalHoldStatusOn)
}

// checkSeesLocks is needed because a HEAD silently leaves out the locks that
// its sender may not read.
func (d *driver) checkSeesLocks(ctx context.Context, key string) error {
	_, retentionErr := d.client.GetObjectRetention(ctx, &awss3.GetObjectRetentionInput{Bucket: d.bucket, Key: &key}, d.inRegion)
	_, holdErr := d.client.GetObjectLegalHold(ctx, &awss3.GetObjectLegalHoldInput{Bucket: d.bucket, Key: &key}, d.inRegion)
	for _, err := range []error{d.translate(retentionErr), d.translate(holdErr)} {
		if refusal, ok := errors.AsType[*cloud.RefusalError](err); ok && errors.Is(err, storage.ErrDenied) {
			refusal.Remedy = "Grant s3:GetObjectRetention and s3:GetObjectLegalHold. In a versioned bucket, deleting needs them to tell whether an object is locked"
			return refusal
		}
		// Any other lasting refusal says that there is no lock to read.
		if err != nil && cloud.IsTransient(err) {
			return err
		}
	}
	d.seesLocks.Store(true)
	return nil
}
