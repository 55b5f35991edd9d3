package provider_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/s3bed"
)

func brokerSetting(name string, v *testbed.VHost) string {
	return fmt.Sprintf(`%s = {
		amqp_url            = "amqp://%s:${var.password}@%s"
		management_url      = %q
		management_username = %[2]q
		management_password = var.password
	}`, name, testbed.Username, testbed.Addr(v.Broker.AMQPPort), v.Broker.ManagementURL())
}

func TestBackupThenRestore(t *testing.T) {
	t.Parallel()
	onEach(t, testBackupThenRestore, terraform, terraformRemote, oldTerraform, oldTerraformRemote, openTofu, openTofuRemote)
}

func testBackupThenRestore(t *testing.T, v variant) {
	t.Helper()
	s := newBareSite(t, variant{cli: v.cli}, t.TempDir())
	s.startAsUsersDo()
	s.source = testbed.Source(t).VHost(t)
	s.target = testbed.Target(t).NamedVHost(t, s.source.Name)
	s.fill("orders", testbed.Quorum, 300)
	s.fill("mail", testbed.Classic, 200)

	settings := []string{brokerSetting("source_broker", s.source), brokerSetting("target_broker", s.target)}
	if v.executor {
		settings = append(settings, fmt.Sprintf("executor = { path = %q }", testbed.Executor.Path(t)))
	}
	provider := block(`variable "password"`) + block(`provider "rabbitmqbackup"`, settings...)
	s.Env = append(s.Env, "TF_VAR_password="+testbed.Password, "TF_LOG_PROVIDER=TRACE", "TF_LOG_PATH="+filepath.Join(s.Dir, "log"))

	s.configure(provider, backupBlock(namedFirst))
	backedUp := s.apply().plans("create "+theBackup).warns("will read", `"orders"`, "300 ready")
	s.has(theBackup, `{"id": "first", "status": "complete", "total_messages": 500, "total_queues": 2, "total_segments": 2}`)

	s.configure(provider, backupBlock(namedFirst), restoreBlock(fromBackup),
		block(`data "rabbitmqbackup_manifest" "it"`, namedFirst),
		block(`output "queues"`, "value = "+theRestore+".plan.queues"))
	planned := s.plan("-out=saved").plans("create " + theRestore)
	shown := s.MustRun(t, "show", "-no-color", "saved")
	for _, want := range []string{`total_messages = 500`, `messages = 300`, `target = "orders"`, "Messages: 500 to 2 queues"} {
		if !strings.Contains(strings.Join(strings.Fields(shown), " "), want) {
			t.Errorf("the plan does not show %s:\n%s", want, shown)
		}
	}
	if queues, _ := s.target.Definitions(t)["queues"].([]any); len(queues) > 0 {
		t.Errorf("the plan created %v on the target", queues)
	}

	restored := s.apply("saved").succeeds()
	s.plan().plans()
	s.has(theRestore, `{"restored_messages": 500}`)
	s.outputs("queues", `[
		{"source": "mail", "source_vhost": "VHOST", "target": "mail", "target_vhost": "VHOST", "messages": 200, "unseen_messages": 0, "shortfall": null},
		{"source": "orders", "source_vhost": "VHOST", "target": "orders", "target_vhost": "VHOST", "messages": 300, "unseen_messages": 0, "shortfall": null}]`)
	checksum := checksumOf(s.files()["first/manifest.json"])
	for _, address := range []string{theBackup, theRestore, "data.rabbitmqbackup_manifest.it"} {
		s.has(address, fmt.Sprintf(`{"manifest_checksum": %q}`, checksum))
	}
	checkSegmentChecksums(s)
	for _, v := range []*testbed.VHost{s.source, s.target} {
		v.DrainInOrder(t, "orders", 300)
		v.DrainInOrder(t, "mail", 200)
	}

	log := s.read("log")
	if !strings.Contains(log, "progress: messages: 500; queues finished: 2") {
		t.Error("the log has no progress")
	}
	checkNoSecret(t, testbed.Password, map[string]string{
		"state": s.read("terraform.tfstate"), "log": log, "plan": shown, "output": backedUp.output + planned.output + restored.output,
	})
}

func checkSegmentChecksums(s *site) {
	s.t.Helper()
	want := map[string]string{}
	for path, content := range s.files() {
		if key, ok := strings.CutPrefix(path, "first/"); ok && strings.HasPrefix(key, "queues/") {
			want[strings.ReplaceAll(key, s.source.Name, "VHOST")] = checksumOf(content)
		}
	}
	text, err := json.Marshal(map[string]any{"segment_checksums": want})
	s.must(err)
	s.has(theBackup, string(text))
}

func checksumOf(content string) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content)))
}

func checkNoSecret(t *testing.T, secret string, texts map[string]string) {
	t.Helper()
	for name, text := range texts {
		if strings.Contains(text, secret) {
			t.Errorf("the %s holds a secret", name)
		}
	}
}

func TestEncryptedBackupInS3(t *testing.T) {
	t.Parallel()
	s := newSite(t, openTofuRemote)
	s.startAsUsersDo()
	s.fill("orders", testbed.Classic, 50)
	key, err := age.GenerateHybridIdentity()
	s.must(err)
	wrongKey, err := age.GenerateHybridIdentity()
	s.must(err)

	s.set("STORAGE_PATH", "")
	s.set("STORAGE_SECRET_KEY", testbed.S3SecretKey)
	s.Env = append(s.Env, "TF_LOG_PROVIDER=TRACE", "TF_LOG_PATH="+filepath.Join(s.Dir, "log"))
	provider := func(bucket string) string {
		return block(`provider "rabbitmqbackup"`,
			fmt.Sprintf(`storage = { backend = "s3", bucket = %q, prefix = "prod", endpoint = %q, region = %q, path_style = true, access_key = %q }`,
				bucket, testbed.MinIO(t).URL(), testbed.S3Region, testbed.S3AccessKey),
			fmt.Sprintf(`encryption = { recipients = [%q] }`, key.Recipient()))
	}
	bucket := s3bed.Bucket(t)
	s.configure(provider(bucket), backupBlock(namedFirst))
	s.apply().succeeds()

	// Storage that cannot answer is an error, never a missing backup.
	s.configure(provider("no-such-bucket"), backupBlock(namedFirst))
	s.plan().fails("Cannot read the backup", "no such bucket")

	s.configure(provider(bucket), backupBlock(namedFirst), restoreBlock(fromBackup))
	s.set("ENCRYPTION_IDENTITY", wrongKey.String())
	refused := s.plan().fails("Restore refused", "cannot decrypt")
	s.set("ENCRYPTION_IDENTITY", key.String())
	restored := s.apply().plans("create " + theRestore)
	s.target.DrainInOrder(t, "orders", 50)
	for _, secret := range []string{key.String(), wrongKey.String(), testbed.S3SecretKey} {
		checkNoSecret(t, secret, map[string]string{
			"state": s.read("terraform.tfstate"), "log": s.read("log"), "output": refused.output + restored.output,
		})
	}
}
