package archive

import (
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/cloud"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
	"terraform-provider-rabbitmqbackup/engine/storage/s3"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/s3bed"
)

func TestALockedBucketTakesBackupsAndKeepsThemFromAPrune(t *testing.T) {
	t.Parallel()
	bucket := must(s3.New(t.Context(), config.Storage{
		Backend: config.BackendS3, Bucket: s3bed.LockedBucket(t), Prefix: "prod", Region: testbed.S3Region,
		Endpoint: testbed.MinIO(t).URL(), AllowHTTP: true, PathStyle: true,
		AccessKey: testbed.S3AccessKey, SecretKey: testbed.S3SecretKey,
	}, cloud.Options{}))
	a, records := plainArchive(bucket), messages(10)
	writeQueue(t, a.NewDraft("old", WriteOptions{}), "orders", messages(1)) // An interrupted first attempt.
	old := writeBackup(t, a, "old", WriteOptions{MaxBytes: 300}, records, func(m *Manifest) { m.CreatedAt = 1 })
	writeBackup(t, a, "new", WriteOptions{}, records)
	before := storagetest.Keys(t, bucket, "")

	_, err := a.Delete(t.Context(), []string{"old"})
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
