package clitest

import (
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/s3bed"
)

const incrementalYAML = backupYAML + "backup: {incremental: true}\n"

func withEvents(t *testing.T) (*shell, streamtest.Stream) {
	t.Helper()
	s, source := newShell(t), testbed.Source(t).VHost(t)
	s.use("SOURCE", source)
	events := streamtest.New(t, source, "events", nil)
	source.Fill(t, events.Name, 100)
	return s, events
}

func TestAnIncrementalBackupSaysWhatIsNewAndItsCopyRestoresAlone(t *testing.T) {
	t.Parallel()
	s, events := withEvents(t)
	s.run("backup -c "+s.file(backupYAML+"backup: {incremental: true, stream_enabled: false}\n"), 2, "backup.incremental", "Remove one of the two")
	s.write("backup.yaml", incrementalYAML)
	s.run("backup -c backup.yaml -b monday", 0)
	events.VHost.Fill(t, events.Name, 2)

	s.run("backup -c backup.yaml --dry-run", 0, "read all but 100, which monday has")
	said := []string{"new, ", "in 1 earlier backup)", `continues backup "monday": 2 messages stored here, and 100 in the folders of monday`}
	s.run("backup -c backup.yaml", 0, said...)
	s.run("describe -p backups -b first", 0, said...)
	s.run("prune -p backups --keep-last 1 --apply", 0)
	s.run("validate -p backups -b first --deep", 0, "Counted 102 messages")

	offsite := s3URL(s3bed.Bucket(t), testbed.MinIO(t).Port)
	s.run("copy -p backups -b first --to "+offsite, 0, "the source's checksum differs")
	copied := s.copyBackup("-p " + offsite + " -b first --to returned")
	must(t, os.RemoveAll(s.path("backups/monday")))
	s.run("validate -p backups -b first", 1, `earlier backup "monday" is missing`)
	target := s.newTarget()
	s.write("restore.yaml", restoreYAML)
	s.run("restore -c restore.yaml", 1, `earlier backup "monday" is missing`)

	s.run("validate -p returned -b first --deep --checksum "+copied.Checksum, 0)
	s.restore(inStorage(restoreYAML, "storage: {backend: filesystem, path: returned}\n"), "")
	var want [][]byte
	for _, entry := range events.Read(t) {
		want = append(want, entry.Bytes)
	}
	streamtest.Stream{VHost: target, Name: events.Name}.MustHold(t, want)
}

func TestAnIncrementalBackupHasItsOwnCopiesWhereObjectsAreLockedOrExpire(t *testing.T) {
	t.Parallel()
	expiring := s3bed.Bucket(t)
	_, err := s3bed.Client(testbed.MinIO(t)).PutBucketLifecycleConfiguration(t.Context(), &s3.PutBucketLifecycleConfigurationInput{
		Bucket: &expiring, LifecycleConfiguration: &types.BucketLifecycleConfiguration{Rules: []types.LifecycleRule{{
			Status: types.ExpirationStatusEnabled, Filter: &types.LifecycleRuleFilter{Prefix: new("site/mon")}, Expiration: &types.LifecycleExpiration{Days: new(int32(30))},
		}}},
	})
	must(t, err)
	for _, bucket := range []string{s3bed.LockedBucket(t), expiring} {
		s, events := withEvents(t)
		s.write("backup.yaml", inStorage(incrementalYAML, "storage: {backend: s3, prefix: site, path_style: true, allow_http: true, region: "+
			testbed.S3Region+", bucket: "+bucket+", endpoint: "+testbed.MinIO(t).URL()+"}\n"))
		s.run("backup -c backup.yaml -b monday", 0)
		events.VHost.Fill(t, events.Name, 2)
		s.run("backup -c backup.yaml", 0, `continues backup "monday", and has its own copy of every segment`)
		described := s.run("describe -c backup.yaml -b first -f json", 0).stdout.String()
		wantEqual(t, "references", strings.Contains(described, "stored_in"), false)
		s.run("validate -c backup.yaml -b first --deep", 0, "Counted 102 messages")
	}
}
