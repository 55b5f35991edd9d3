package clitest

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/azurebed"
	"terraform-provider-rabbitmqbackup/tools/testbed/gcsbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
	"terraform-provider-rabbitmqbackup/tools/testbed/s3bed"
)

// segmentPerMessage gives a backup more objects than a copy sends at once.
const segmentPerMessage = "backup: {segment_max_bytes: 1}\n"

type copyResult struct {
	ID                        string `json:"backup_id"`
	Checksum                  string `json:"manifest_checksum"`
	AlreadyThere              bool   `json:"already_there"`
	Copied, Replaced, Skipped struct{ Objects int }
}

func (s *shell) copyBackup(flags string) copyResult {
	s.t.Helper()
	return decode[copyResult](s.t, s.run("copy -f json "+flags, 0).stdout.String())
}

func s3URL(bucket string, port int) string {
	return "s3://" + bucket + "/site?region=" + testbed.S3Region + "&endpoint=http://" + testbed.Addr(port)
}

func TestCopyThroughEveryBackendRestoresWithoutTheOriginal(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 6)
	const odd = "EU/Orders 100% é"
	fill(t, source, testbed.Classic, 2, odd)
	large := make([]byte, 1<<20) // It does not compress, and so passes through a file in the spool.
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	source.Declare(t, "large", testbed.Classic, nil)
	source.Publish(t, "", "large", 1, func(int) amqp.Publishing { return amqp.Publishing{Body: large} })
	identity, err := age.GenerateHybridIdentity()
	must(t, err)
	job := backupYAML + segmentPerMessage + "encryption: {recipients: [" + identity.Recipient().String() + "]}\n"
	original := s.backUp(job+"labels: {schedule: nightly}\n", "")
	s.backUp(job, "-b newer")
	s.write("key.txt", identity.String())
	s.export("AZURE_STORAGE_KEY", testbed.AzureKey)

	gcs, from := gcsbed.New(t), "backups"
	for _, to := range []string{
		s3URL(s3bed.Bucket(t), testbed.MinIO(t).Port),
		"gs://" + gcs.Bucket + "/site?endpoint=" + gcs.URL(),
		"azure://" + azurebed.Container(t) + "?account_name=" + testbed.AzureAccount + "&endpoint=" + azurebed.ServiceURL(testbed.Azurite(t).Port),
		"returned",
	} {
		flags := "-b latest --label schedule=nightly --checksum " + original.Checksum + " -p " + from + " --to " + to
		result := s.copyBackup(flags)
		wantEqual(t, "the copy", [3]any{result.ID, result.Checksum, result.Copied.Objects}, [3]any{"first", original.Checksum, original.TotalSegments + 1})
		s.run("copy "+flags, 0, "was already in", fmt.Sprintf("right checksum: %d objects", result.Copied.Objects))
		s.run("copy -b first -p "+to+" --to "+to, 1, "same storage as the source").wantOneError()
		must(t, os.RemoveAll(s.path("backups")))
		s.run("validate -b first --deep --identity key.txt --checksum "+original.Checksum+" -p "+to, 0, "Counted 9 messages")
		from = to
	}

	target := s.newTarget()
	s.export("KEY", identity)
	s.restore(inStorage(restoreYAML, "storage: {backend: filesystem, path: returned}\n")+"encryption:\n  identity: ${KEY}\n", "")
	target.DrainInOrder(t, "orders", 6)
	target.DrainInOrder(t, odd, 2)
	wantEqual(t, "the large body is the same", bytes.Equal(target.Drain(t, "large", 1)[0].Body, large), true)
}

func TestAStoppedCopyResumesIntoALockedBucket(t *testing.T) {
	t.Parallel()
	const messages = 120
	s, _ := withOrders(t, messages)
	original := s.backUp(backupYAML+segmentPerMessage, "")
	bucket, link := s3bed.LockedBucket(t), proxy.New(t, testbed.MinIO(t).Port)
	to, direct := s3URL(bucket, link.Port()), s3URL(bucket, testbed.MinIO(t).Port)
	startUntilStalled := func(size int64) *process {
		link.StallAfter(proxy.ToServer, size)
		p := s.start("copy -p backups -b first --to " + to)
		testbed.Eventually(t, func() error { return contains(fmt.Sprint(link.Stalled()), "true") })
		return p
	}

	p := startUntilStalled(1)
	p.signal(os.Interrupt)
	p.wait(130, "again to resume")
	wantEqual(t, "marks after an interrupt", len(s.glob("backups/.in-use/first/*")), 0)
	link.DropAll()
	link.Heal()

	p = startUntilStalled(90_000) // That is more than the requests in flight, and less than the whole backup.
	wantEqual(t, "marks during a copy", len(s.glob("backups/.in-use/first/*")), 1)
	p.kill()
	link.Close()
	s.run("validate -b first -p "+direct, 1, "unfinished backup")

	// A locked bucket keeps the wrong object too, as an older version.
	wrong := keysIn(t, bucket)[0]
	_, err := s3bed.Client(testbed.MinIO(t)).PutObject(t.Context(), &s3.PutObjectInput{
		Bucket: &bucket, Key: &wrong, Body: strings.NewReader(strings.Repeat("x", len(s.read("backups"+strings.TrimPrefix(wrong, "site"))))),
	})
	must(t, err)
	result := s.copyBackup("-p backups -b first --to " + direct)
	if result.AlreadyThere || result.Copied.Objects == 0 || result.Skipped.Objects == 0 || result.Replaced.Objects != 1 {
		t.Errorf("the copy did not resume: %+v", result)
	}
	wantEqual(t, "already there", s.copyBackup("-p backups -b first --to "+direct).AlreadyThere, true)

	must(t, os.RemoveAll(s.path("backups")))
	s.run("validate -b first --deep --checksum "+original.Checksum+" -p "+direct, 0, "is valid")
	s.useBucket(bucket)
	target := s.newTarget()
	s.restore(inStorage(restoreYAML, strings.Replace(s3YAML, "site/rabbit/", "site", 1)), "")
	target.DrainInOrder(t, "orders", messages)
}

// The two ends have the same bucket and prefix, so their names do not tell them apart.
func TestCopyBetweenTwoServicesWithTheirOwnCredentials(t *testing.T) {
	t.Parallel()
	s, _ := withOrders(t, 3)
	second, err := testbed.StartMinIO(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, second.Close()) })
	bucket := s3bed.Bucket(t)
	_, err = s3bed.Client(second).CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &bucket})
	must(t, err)
	s.useBucket(bucket)
	s.backUp(inStorage(backupYAML, s3YAML), "")

	s.export("OFFSITE_PORT", second.Port)
	s.export("OFFSITE_SECRET", "not-the-secret")
	s.write("offsite.yaml", strings.NewReplacer("S3_PORT", "OFFSITE_PORT", "AWS_SECRET_ACCESS_KEY", "OFFSITE_SECRET").Replace(s3YAML))
	const line = "copy -c job.yaml --to-config offsite.yaml"
	wantNoText(t, s.run(line, 1, "in the destination", "access denied").stderr.String(), "not-the-secret")
	s.export("OFFSITE_SECRET", testbed.S3SecretKey)
	s.run(line, 0, "Copied backup first")
	s.run(line, 0, "was already in")
	s.export("AWS_SECRET_ACCESS_KEY", "not-the-secret")
	s.run(line, 1, "open the source", "access denied")
	s.run("validate -c offsite.yaml -b first --deep", 0, "Counted 3 messages")
}

func TestCopyRefusals(t *testing.T) {
	t.Parallel()
	s, _ := withOrders(t, 1)
	original := s.backUp(backupYAML, "")
	s.backUp(strings.Replace(backupYAML, "path: backups", "path: other", 1), "")
	s.write("memory.yaml", "storage: {backend: memory}\n")
	const secret, first = "hunter2", "copy -p backups -b first "
	for line, want := range map[string]string{
		first:                                                  "--to is missing",
		first + "--to a --to-config memory.yaml":               "only one of them",
		first + "--to unmounted/offsite":                       `no directory "unmounted"`,
		first + "--to-config memory.yaml":                      "keeps nothing",
		first + "--to-config absent.yaml":                      "the --to-config file",
		first + "--to s3://key:hunter2@bucket":                 "--to: the storage URL is not valid",
		first + "--to s3://bucket?secret_key=hunter2":          "is a secret",
		first + "--to s3://b?endpoint=http://k:hunter2@[::1]":  "must have no user",
		first + "--to s3:/key:hunter2@bucket":                  "needs ://",
		first + "--to-config s3://key:hunter2@bucket":          "was given a URL",
		first + "s3://key:hunter2@bucket":                      "takes only flags",
		"copy -b first --to offsite -p s3:/key:hunter2@bucket": "needs ://",
	} {
		wantNoText(t, s.run(line, 2, want).stderr.String(), secret)
	}
	s.run(first+"--to other", 1, "different manifest").wantOneError()
	s.run(first+"--to offsite --checksum sha256:"+strings.Repeat("0", 64), 1, "checksum mismatch").wantOneError()
	must(t, os.Remove(s.path("backups/first/"+original.Queues[0].Segments[0].Key)))
	s.run(first+"--to offsite", 1, "in the source", "is missing").wantOneError()
	wantEqual(t, "destinations", len(s.glob("offsite")), 0)
}
