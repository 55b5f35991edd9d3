package azure

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/cloud"
)

// folderField marks the blobs that stand for directories in an account with a
// hierarchical namespace.
const folderField = "hdi_isfolder"

type driver struct{ container *container.Client }

func (d driver) Upload(ctx context.Context, upload *cloud.Upload) error {
	client := d.container.NewBlockBlobClient(upload.Key)
	metadata := map[string]*string{cloud.TokenField: &upload.Token}
	var conditions *blob.AccessConditions
	if !upload.Replace {
		conditions = &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)}}
	}
	if upload.Parts() == 1 {
		return upload.SendWhole(ctx, func(ctx context.Context, part cloud.Part) error {
			_, err := client.Upload(ctx, streaming.NopCloser(part.Body), &blockblob.UploadOptions{
				Metadata: metadata, AccessConditions: conditions, TransactionalValidation: blob.TransferValidationTypeMD5(part.MD5),
			})
			return translate(err)
		})
	}

	// The token keeps racing writers from committing each other's blocks.
	blocks := make([]string, upload.Parts())
	for index := range blocks {
		blocks[index] = base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%s-%05d", upload.Token, index))
	}
	err := upload.SendParts(ctx, func(ctx context.Context, part cloud.Part) error {
		_, err := client.StageBlock(ctx, blocks[part.Index], streaming.NopCloser(part.Body), &blockblob.StageBlockOptions{
			TransactionalValidation: blob.TransferValidationTypeMD5(part.MD5),
		})
		return translate(err)
	})
	if err != nil {
		return err
	}
	return upload.Retry(ctx, func() error {
		_, err := client.CommitBlockList(ctx, blocks, &blockblob.CommitBlockListOptions{Metadata: metadata, AccessConditions: conditions})
		return translate(err)
	})
}

func (d driver) Download(ctx context.Context, key string, offset int64) (io.ReadCloser, cloud.Info, error) {
	object, err := d.container.NewBlobClient(key).DownloadStream(ctx, &blob.DownloadStreamOptions{Range: blob.HTTPRange{Offset: offset}})
	if err != nil {
		return nil, cloud.Info{}, translate(err)
	}
	return object.Body, cloud.Info{Object: storage.Object{Size: value(object.ContentLength)}, Version: string(value(object.ETag))}, nil
}

func (d driver) Head(ctx context.Context, key string) (cloud.Info, error) {
	object, err := d.container.NewBlobClient(key).GetProperties(ctx, nil)
	if err != nil {
		return cloud.Info{}, translate(err)
	}
	return cloud.Info{
		Object: storage.Object{
			Size: value(object.ContentLength), Modified: value(object.LastModified),
			Archived: value(object.AccessTier) == string(blob.AccessTierArchive),
			// A policy on the version shows here; one on the whole container does not.
			Lock:    cloud.DescribeLock(value(object.Date), value(object.ImmutabilityPolicyExpiresOn), "", value(object.LegalHold)),
			Expires: object.ExpiresOn != nil,
		},
		Token: field(object.Metadata, cloud.TokenField),
	}, nil
}

func (d driver) Page(ctx context.Context, query cloud.Query) (cloud.Page, error) {
	var marker *string
	if query.Cursor != "" {
		marker = &query.Cursor
	}
	if query.Delimiter == "" {
		return d.objects(ctx, query, marker)
	}
	listed, err := d.container.NewListBlobsHierarchyPager(query.Delimiter, &container.ListBlobsHierarchyOptions{
		Prefix: &query.Prefix, Marker: marker, MaxResults: &query.Limit,
	}).NextPage(ctx)
	if err != nil {
		return cloud.Page{}, translate(err)
	}
	page := cloud.Page{Next: value(listed.NextMarker)}
	for _, folder := range value(listed.Segment).BlobPrefixes {
		page.Folders = append(page.Folders, value(folder.Name))
	}
	return page, nil
}

func (d driver) objects(ctx context.Context, query cloud.Query, marker *string) (cloud.Page, error) {
	listed, err := d.container.NewListBlobsFlatPager(&container.ListBlobsFlatOptions{
		Prefix: &query.Prefix, Marker: marker, MaxResults: &query.Limit, Include: container.ListBlobsInclude{Metadata: true},
	}).NextPage(ctx)
	if err != nil {
		return cloud.Page{}, translate(err)
	}
	page := cloud.Page{Next: value(listed.NextMarker)}
	for _, item := range value(listed.Segment).BlobItems {
		if properties := value(item.Properties); field(item.Metadata, folderField) != "true" {
			page.Objects = append(page.Objects, storage.Object{
				Key: value(item.Name), Size: value(properties.ContentLength), Modified: value(properties.LastModified),
				Archived: value(properties.AccessTier) == blob.AccessTierArchive,
			})
		}
	}
	return page, nil
}

func (d driver) Delete(ctx context.Context, key string) error {
	_, err := d.container.NewBlobClient(key).Delete(ctx, nil)
	return translate(err)
}

// translate turns the SDK's report of a refusal into a [*cloud.RefusalError]. It
// leaves out the service's message, which can quote the request's signature.
func translate(err error) error {
	response, ok := errors.AsType[*azcore.ResponseError](err)
	if !ok {
		return err
	}
	refusal := cloud.Refuse(response.StatusCode, response.ErrorCode, "")
	switch bloberror.Code(response.ErrorCode) {
	case bloberror.ContainerNotFound, bloberror.ContainerBeingDeleted:
		refusal.SetNoBucket()
	case bloberror.BlobAlreadyExists, bloberror.ConditionNotMet:
		refusal.Class = storage.ErrExists
	case bloberror.BlobArchived, bloberror.BlobBeingRehydrated:
		refusal.Class, refusal.Remedy = storage.ErrArchived, "Rehydrate the blob by setting its access tier to Hot, and try again when that has finished"
	case bloberror.BlobImmutableDueToPolicy, "BlobImmutableDueToLegalHold":
		refusal.Class = storage.ErrLocked
	case bloberror.ServerBusy:
		refusal.SetThrottled()
	case bloberror.MD5Mismatch:
		refusal.Transient = true
	}
	return refusal
}

// field ignores case, which headers do not keep.
func field(metadata map[string]*string, name string) string {
	for key, text := range metadata {
		if strings.EqualFold(key, name) {
			return value(text)
		}
	}
	return ""
}

func value[T any](pointer *T) (v T) {
	if pointer != nil {
		v = *pointer
	}
	return v
}
