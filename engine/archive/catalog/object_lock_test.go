package catalog

import (
	"strings"
	"testing"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/cloud"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
	"terraform-provider-rabbitmqbackup/engine/storage/s3"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/s3bed"
)

func openBucket(t *testing.T, name string) storage.Store {
	t.Helper()
	return at.Must(s3.New(t.Context(), config.Storage{
		Backend: config.BackendS3, Bucket: name, Prefix: "prod", Region: testbed.S3Region,
		Endpoint: testbed.MinIO(t).URL(), AllowHTTP: true, PathStyle: true,
		AccessKey: testbed.S3AccessKey, SecretKey: testbed.S3SecretKey,
	}, cloud.Options{}))
}

func lockNewObjects(t *testing.T, name string) {
	t.Helper()
	at.Must(s3bed.Client(testbed.MinIO(t)).PutObjectLockConfiguration(t.Context(), &awss3.PutObjectLockConfigurationInput{
		Bucket: &name, ObjectLockConfiguration: &types.ObjectLockConfiguration{
			ObjectLockEnabled: types.ObjectLockEnabledEnabled,
			Rule: &types.ObjectLockRule{
				DefaultRetention: &types.DefaultRetention{Mode: types.ObjectLockRetentionModeCompliance, Days: new(int32(1))},
			},
		},
	}))
}

// Backups from before the bucket locked anything stand for those whose locks have ended.
func TestMarksComeAndGoInABucketThatLocksThem(t *testing.T) {
	t.Parallel()
	name := at.Must(s3bed.CreateBucket(t.Context(), testbed.MinIO(t), true))
	a := at.Plain(openBucket(t, name))
	old := at.WriteBackup(t, a, "old", archive.WriteOptions{}, at.Messages(1), func(m *manifest.Manifest) { m.CreatedAt = 1 })
	at.WriteBackup(t, a, "new", archive.WriteOptions{}, at.Messages(1))
	lockNewObjects(t, name)

	release := at.Must(old.MarkInUse(t.Context(), at.DiscardLog))
	wantPruning(t, a, KeepPolicy{Last: 1}, nil, map[string]reason.Code{"old": reason.InUse})
	release()
	wantPruning(t, a, KeepPolicy{Last: 1}, []string{"old"}, nil)
	at.WantEqual(t, "catalog", statuses(t, a), map[string]manifest.Status{"new": manifest.Complete})
	wantPruning(t, a, KeepPolicy{Last: 1}, nil, nil)
}

func TestALockedBucketTakesBackupsAndKeepsThemFromAPrune(t *testing.T) {
	t.Parallel()
	bucket := openBucket(t, s3bed.LockedBucket(t))
	a, records := at.Plain(bucket), at.Messages(10)
	at.WriteQueue(t, a.NewDraft("old", archive.WriteOptions{}), "orders", at.Messages(1)) // An interrupted first attempt.
	old := at.WriteBackup(t, a, "old", archive.WriteOptions{MaxBytes: 300}, records, func(m *manifest.Manifest) { m.CreatedAt = 1 })
	at.WriteBackup(t, a, "new", archive.WriteOptions{}, records)
	before := storagetest.Keys(t, bucket, "")

	_, err := deleteIDs(t.Context(), a, []string{"old"})
	at.WantError(t, err, storage.ErrLocked, `"old" was left whole`, "until")
	at.WantEqual(t, "keys", storagetest.Keys(t, bucket, ""), before)
	at.WantEqual(t, "valid", at.Must(old.Validate(t.Context(), true)).Valid, true)
	at.WantRecords(t, a, "old", records)

	disk := at.Must(filesystem.New(t.TempDir()))
	for _, key := range storagetest.Keys(t, bucket, "old/") {
		at.PutKey(t, disk, "copy"+strings.TrimPrefix(key, "old"), at.ReadKey(t, bucket, key))
	}
	at.WantRecords(t, at.Plain(disk), "copy", records)
}
