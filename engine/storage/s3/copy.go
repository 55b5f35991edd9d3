package s3

import (
	"context"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/encoding/httpbinding"
)

func (d *driver) Copy(ctx context.Context, from, to string) error {
	_, err := d.client.CopyObject(ctx, &awss3.CopyObjectInput{
		Bucket: d.bucket, Key: &to, IfNoneMatch: new("*"), CopySource: new(httpbinding.EscapePath(*d.bucket+"/"+from, false)),
		// Copying the original's tags would need further permissions.
		MetadataDirective: types.MetadataDirectiveReplace, TaggingDirective: types.TaggingDirectiveReplace,
	}, d.inRegion)
	return d.translate(err)
}
