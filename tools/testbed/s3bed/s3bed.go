// Package s3bed makes buckets on the test bed's MinIO. It stands apart so that only the tests
// that need the AWS SDK link it.
package s3bed

import (
	"context"
	"io"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// Client returns a client for server that reads no configuration from the machine.
func Client(server *testbed.ObjectStore) *s3.Client {
	return s3.New(s3.Options{
		BaseEndpoint: new(server.URL()),
		Region:       testbed.S3Region,
		UsePathStyle: true,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: testbed.S3AccessKey, SecretAccessKey: testbed.S3SecretKey}, nil
		}),
	})
}

// Bucket creates an empty bucket on [testbed.MinIO] and returns its name.
func Bucket(tb testing.TB) string {
	tb.Helper()
	return create(tb, false)
}

// LockedBucket is [Bucket] with Object Lock, which keeps every object for a day in compliance mode.
func LockedBucket(tb testing.TB) string {
	tb.Helper()
	name := create(tb, true)
	_, err := Client(testbed.MinIO(tb)).PutObjectLockConfiguration(tb.Context(), &s3.PutObjectLockConfigurationInput{
		Bucket: &name,
		ObjectLockConfiguration: &types.ObjectLockConfiguration{
			ObjectLockEnabled: types.ObjectLockEnabledEnabled,
			Rule: &types.ObjectLockRule{
				DefaultRetention: &types.DefaultRetention{Mode: types.ObjectLockRetentionModeCompliance, Days: new(int32(1))},
			},
		},
	})
	if err != nil {
		tb.Fatal(err)
	}
	return name
}

func create(tb testing.TB, locked bool) string {
	tb.Helper()
	name, err := CreateBucket(tb.Context(), testbed.MinIO(tb), locked)
	if err != nil {
		tb.Fatal(err)
	}
	return name
}

// CreateBucket creates an empty bucket on server and returns its name.
func CreateBucket(ctx context.Context, server *testbed.ObjectStore, objectLock bool) (string, error) {
	name := testbed.UniqueName("bucket")
	_, err := Client(server).CreateBucket(ctx, &s3.CreateBucketInput{Bucket: &name, ObjectLockEnabledForBucket: &objectLock})
	return name, err
}

// Get returns the content of an object. A missing one is a [*types.NoSuchKey].
func Get(ctx context.Context, client *s3.Client, bucket, key string) ([]byte, error) {
	object, err := client.GetObject(ctx, &s3.GetObjectInput{Bucket: &bucket, Key: &key})
	if err != nil {
		return nil, err
	}
	defer object.Body.Close()
	return io.ReadAll(object.Body)
}
