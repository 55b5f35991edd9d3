package azure

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"

	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

const (
	copyTimeout    = 2 * time.Minute
	copyPoll       = 200 * time.Millisecond
	cleanUpTimeout = 3 * time.Second
)

// Copy uses the asynchronous request, because only that one can read its source with the caller's own credentials.
func (d driver) Copy(ctx context.Context, from, to string) error {
	target := d.container.NewBlobClient(to)
	started, err := target.StartCopyFromURL(ctx, d.container.NewBlobClient(from).URL(), &blob.StartCopyFromURLOptions{
		AccessConditions: &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)}},
	})
	if err != nil {
		return translate(err)
	}
	status := value(started.CopyStatus)
	if status == blob.CopyStatusTypePending {
		_, err = wait.Until(ctx, copyTimeout, copyPoll, func() (bool, error) {
			properties, err := target.GetProperties(ctx, nil)
			status = value(properties.CopyStatus)
			return status != blob.CopyStatusTypePending, translate(err)
		})
	}
	if status == blob.CopyStatusTypeSuccess {
		return nil
	}
	// An unfinished copy leaves an empty blob. If that stays, its checksum gives it away.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()
	_, _ = target.AbortCopyFromURL(ctx, value(started.CopyID), nil)
	_, _ = target.Delete(ctx, nil)
	return cmp.Or(err, fmt.Errorf("the service did not finish the copy: its status is %.20q", status))
}
