package s3

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/cloud"
)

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
