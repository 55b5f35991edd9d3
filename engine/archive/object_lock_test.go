package archive

import (
	"testing"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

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
	return must(s3.New(t.Context(), config.Storage{
		Backend: config.BackendS3, Bucket: name, Prefix: "prod", Region: testbed.S3Region,
		Endpoint: testbed.MinIO(t).URL(), AllowHTTP: true, PathStyle: true,
		AccessKey: testbed.S3AccessKey, SecretKey: testbed.S3SecretKey,
	}, cloud.Options{}))
}

// Backups from before the bucket locked anything stand for those whose locks have ended.
func TestMarksComeAndGoInABucketThatLocksThem(t *testing.T) {
	t.Parallel()
	name := must(s3bed.CreateBucket(t.Context(), testbed.MinIO(t), true))
	a := plainArchive(openBucket(t, name))
	old := writeBackup(t, a, "old", WriteOptions{}, messages(1), func(m *Manifest) { m.CreatedAt = 1 })
	writeBackup(t, a, "new", WriteOptions{}, messages(1))
	must(s3bed.Client(testbed.MinIO(t)).PutObjectLockConfiguration(t.Context(), &awss3.PutObjectLockConfigurationInput{
		Bucket: &name, ObjectLockConfiguration: &types.ObjectLockConfiguration{
			ObjectLockEnabled: types.ObjectLockEnabledEnabled,
			Rule: &types.ObjectLockRule{
				DefaultRetention: &types.DefaultRetention{Mode: types.ObjectLockRetentionModeCompliance, Days: new(int32(1))},
			},
		},
	}))

	release := must(old.MarkInUse(t.Context(), discardLog))
	wantPruning(t, a, KeepPolicy{Last: 1}, nil, map[string]reason.Code{"old": reason.InUse})
	release()
	wantPruning(t, a, KeepPolicy{Last: 1}, []string{"old"}, nil)
	wantEqual(t, "catalogue", statuses(t, a), map[string]Status{"new": Complete})
	wantPruning(t, a, KeepPolicy{Last: 1}, nil, nil)
}

func TestALockedBucketTakesBackupsAndKeepsThemFromAPrune(t *testing.T) {
	t.Parallel()
	bucket := openBucket(t, s3bed.LockedBucket(t))
	a, records := plainArchive(bucket), messages(10)
	writeQueue(t, a.NewDraft("old", WriteOptions{}), "orders", messages(1)) // An interrupted first attempt.
	old := writeBackup(t, a, "old", WriteOptions{MaxBytes: 300}, records, func(m *Manifest) { m.CreatedAt = 1 })
	writeBackup(t, a, "new", WriteOptions{}, records)
	before := storagetest.Keys(t, bucket, "")

	_, err := a.deleteIDs(t.Context(), []string{"old"})
	wantError(t, err, storage.ErrLocked, `"old" was left whole`, "until")
	wantEqual(t, "keys", storagetest.Keys(t, bucket, ""), before)
	wantEqual(t, "valid", must(old.Validate(t.Context(), true)).Valid, true)
	wantRecords(t, a, "old", records)

	disk := must(filesystem.New(t.TempDir()))
	for _, key := range storagetest.Keys(t, bucket, "old/") {
		putKey(t, disk, fullKey("copy", relativeKey("old", key)), readKey(t, bucket, key))
	}
	wantRecords(t, plainArchive(disk), "copy", records)
}
