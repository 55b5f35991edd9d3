package clitest

import (
	"io/fs"
	"os"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/azurebed"
	"terraform-provider-rabbitmqbackup/tools/testbed/gcsbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/s3bed"
)

// s3YAML names its endpoint by host name, where the path style is not implied.
const s3YAML = `storage:
  backend: s3
  bucket: ${BUCKET}
  prefix: site/rabbit/
  region: us-east-1
  endpoint: http://localhost:${S3_PORT}
  path_style: true
  allow_http: true
  access_key: ${AWS_ACCESS_KEY_ID}
  secret_key: ${AWS_SECRET_ACCESS_KEY}
`

func inStorage(job, storage string) string { return strings.Replace(job, diskYAML, storage, 1) }

func (s *shell) useBucket(bucket string) {
	s.export("BUCKET", bucket)
	s.export("S3_PORT", testbed.MinIO(s.t).Port)
}

func keysIn(t *testing.T, bucket string) (keys []string) {
	t.Helper()
	page, err := s3bed.Client(testbed.MinIO(t)).ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: &bucket})
	must(t, err)
	for _, object := range page.Contents {
		keys = append(keys, *object.Key)
	}
	return keys
}

// eachFile visits the files under a folder of the shell, by their names within it.
func (s *shell) eachFile(folder string, visit func(name, content string)) {
	s.t.Helper()
	must(s.t, fs.WalkDir(os.DirFS(s.path(folder)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			visit(name, s.read(folder+"/"+name))
		}
		return err
	}))
}

func TestObjectLockBucket(t *testing.T) {
	t.Parallel()
	s, _ := withOrders(t, 20)
	bucket := s3bed.LockedBucket(t)
	s.useBucket(bucket)
	s.backUp(inStorage(backupYAML, s3YAML), "")
	s.backUp(inStorage(backupYAML, s3YAML), "-b second")
	for _, key := range keysIn(t, bucket) {
		if !strings.HasPrefix(key, "site/rabbit/") {
			t.Errorf("%s is outside the prefix", key)
		}
	}
	target := s.newTarget()
	s.restore(inStorage(restoreYAML, s3YAML), "")
	target.DrainInOrder(t, "orders", 20)

	s.export("AWS_ENDPOINT_URL", testbed.MinIO(t).URL())
	path := "--path s3://" + bucket + "/site/rabbit"
	s.run("prune --keep-last 1 --apply "+path, 1, "NOT deleted", "lock")
	wantEqual(t, "backups", s.listedIDs(path), []string{"second", "first"})
	s.run("validate -b first --deep "+path, 0, "Counted 20 messages")
	wantEqual(t, "backups under another prefix", s.listedIDs("--path s3://"+bucket+"/elsewhere"), nil)
}

func TestBackupCopiedFileByFileRestores(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 20)
	const odd = "EU/Orders 100% é"
	fill(t, source, testbed.Classic, 5, odd)
	s.export("CHECKSUM", s.backUp(backupYAML, "").Checksum)

	bucket, container := s3bed.Bucket(t), azurebed.Container(t)
	s.eachFile("backups/first", func(name, content string) {
		key := "site/rabbit/first/" + name
		_, err := s3bed.Client(testbed.MinIO(t)).PutObject(t.Context(), &s3.PutObjectInput{
			Bucket: &bucket, Key: &key, Body: strings.NewReader(content),
		})
		must(t, err)
		_, err = azurebed.Client(t).UploadBuffer(t.Context(), container, key, []byte(content), nil)
		must(t, err)
	})
	must(t, os.RemoveAll(s.path("backups")))

	s.useBucket(bucket)
	azureYAML := "storage:\n  backend: azure\n  prefix: site/rabbit\n  container_name: " + container +
		"\n  account_name: " + testbed.AzureAccount + "\n  account_key: " + testbed.AzureKey +
		"\n  endpoint: " + azurebed.ServiceURL(testbed.Azurite(t).Port) + "\n"
	for _, storage := range []string{s3YAML, azureYAML} {
		target := s.newTarget()
		s.restore(inStorage(restoreYAML, storage)+"manifest_checksum: ${CHECKSUM}\n", "")
		target.DrainInOrder(t, "orders", 20)
		target.DrainInOrder(t, odd, 5)
	}
}

func TestEncryption(t *testing.T) {
	t.Parallel()
	const plain = "card-4111-in-the-clear"
	s, source := withOrders(t, 0)
	source.Exchange(t, plain, "direct")
	source.Publish(t, "", "orders", 10, func(int) amqp.Publishing { return amqp.Publishing{Body: []byte(plain)} })
	identity, err := age.GenerateHybridIdentity()
	must(t, err)
	stranger, err := age.GenerateHybridIdentity()
	must(t, err)

	s.backUp(backupYAML+"backup: {compression: none, spool_dir: .}\nencryption: {recipients: ["+identity.Recipient().String()+"]}\n", "")
	s.eachFile(".", func(name, content string) {
		if strings.Contains(content, plain) {
			t.Errorf("%s is readable", name)
		}
	})
	wantEqual(t, "encrypted definitions", len(s.glob("backups/first/definitions/*.age")), 1)
	s.run("validate -p backups -b first --deep", 0, "is valid")
	s.run("export -p backups -b first", 1, "identity").wantOneError()
	s.write("key.txt", "# from age-keygen\r\n"+identity.String()+"\r\n")
	s.run("validate -p backups -b first --deep --identity key.txt", 0, "Counted 10 messages")
	s.run("export -p backups -b first --identity key.txt", 0, `"body":"`+plain)

	target := s.newTarget()
	s.write("restore.yaml", restoreYAML+"encryption:\n  identity: ${KEY}\n")
	s.export("KEY", stranger)
	s.run("restore -c restore.yaml --dry-run", 1, "identity")
	s.export("KEY", identity)
	s.run("restore -c restore.yaml", 0)
	wantEqual(t, "last body", string(target.Drain(t, "orders", 10)[9].Body), plain)
}

func TestEveryCommandOnGCSAndAzure(t *testing.T) {
	t.Parallel()
	gcs, container := gcsbed.New(t), azurebed.Container(t)
	azure := azurebed.ServiceURL(testbed.Azurite(t).Port)
	for name, c := range map[string]struct{ storage, path string }{
		"gcs": {
			"backend: gcs, bucket: " + gcs.Bucket + ", endpoint: '" + gcs.URL() + "'",
			"gs://" + gcs.Bucket + "/site?endpoint=" + gcs.URL(),
		},
		"azure": {
			"backend: azure, container_name: " + container + ", account_name: " + testbed.AzureAccount + ", endpoint: '" + azure + "'",
			"azure://" + container + "/site?account_name=" + testbed.AzureAccount + "&endpoint=" + azure,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, _ := withOrders(t, 20)
			s.export("AZURE_STORAGE_KEY", testbed.AzureKey)
			storage := "storage: {prefix: site/, " + c.storage + "}\noffset_storage: {s3_key: state/offsets.db}\n"
			path := " --path " + c.path
			s.backUp(inStorage(backupYAML, storage), "-b older")
			s.backUp(inStorage(backupYAML, storage), "")
			s.run("prune --keep-last 1 --apply"+path, 0, "Deleted 1 backup")
			wantEqual(t, "backups", s.listedIDs(path), []string{"first"})
			s.run("validate -b latest --deep"+path, 0, "Counted 20 messages")
			s.run("export -b first"+path, 0, `"body":"19"`)
			s.run("describe -b older"+path, 1, "no such backup")
			s.run("list"+strings.Replace(path, "://", "://absent-", 1), 1, "no such bucket")

			target := s.newTarget()
			s.restore(inStorage(restoreYAML, storage), "")
			target.DrainInOrder(t, "orders", 20)
			s.export("HOME", t.TempDir()) // Another machine has only the synced checkpoint.
			s.run("restore -c job.yaml", 1, "already finished")
		})
	}
}

func TestCopiedAndUnreadableBackupsAreNotMistaken(t *testing.T) {
	t.Parallel()
	s, _ := withOrders(t, 1)
	s.backUp(backupYAML+"labels: {schedule: nightly}\n", "")
	must(t, os.CopyFS(s.path("backups/kept"), os.DirFS(s.path("backups/first"))))
	wantEqual(t, "id", decode[manifest](t, s.run("describe -p backups -b kept -f json", 0).stdout.String()).ID, "kept")

	s.write("backups/first/manifest.json", "{")
	s.run("list -p backups --label schedule=nightly", 0, `backup "first" is left out`)
}

func TestANewestBackupThatLostFilesIsNamed(t *testing.T) {
	t.Parallel()
	s, _ := withOrders(t, 1)
	s.backUp(backupYAML, "")
	second := s.backUp(backupYAML, "-b second")
	must(t, os.Remove(s.path("backups/second/"+second.Queues[0].Segments[0].Key)))
	s.run("prune -p backups --keep-last 1", 1, "not all can be deleted", "is missing")
	s.run("prune -p backups --keep-last 1 --apply", 1, "NOT deleted")

	must(t, os.Remove(s.path("backups/second/manifest.json")))
	const caveat = `latest skips "second", which is newer but unfinished`
	s.run("validate -p backups -b latest", 0, "Backup first", caveat)
	s.newTarget()
	s.run("restore -c restore.yaml -b latest --dry-run", 0, caveat)
}
