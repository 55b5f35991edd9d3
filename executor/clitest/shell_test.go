// Package clitest runs the built rabbitmq-backup as an operator would, against
// real brokers and object stores.
package clitest

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// The sections that most jobs share. Their variables come from shell.use.
const (
	sourceYAML = `source:
  amqp_url: amqp://${SOURCE_USER}:${SOURCE_PASSWORD}@${SOURCE_ADDRESS}/${SOURCE_VHOST}
  management_url: ${SOURCE_API}
  management_username: ${SOURCE_USER}
  management_password: ${SOURCE_PASSWORD}
  stream_port: ${SOURCE_STREAM_PORT}
  queues:
    vhosts: ["${SOURCE_VHOST}"]
`
	targetYAML = `target:
  amqp_url: amqp://${TARGET_USER}:${TARGET_PASSWORD}@${TARGET_ADDRESS}/${TARGET_VHOST}
  management_url: ${TARGET_API}
  management_username: ${TARGET_USER}
  management_password: ${TARGET_PASSWORD}
  stream_port: ${TARGET_STREAM_PORT}
`
	diskYAML = "storage: {backend: filesystem, path: backups}\n"

	// backupYAML ends inside source.queues, and restoreYAML inside restore.
	backupYAML  = "mode: backup\nbackup_id: first\n" + diskYAML + sourceYAML
	restoreYAML = "mode: restore\nbackup_id: first\n" + diskYAML + targetYAML + `restore:
  vhost_mapping:
    ${SOURCE_VHOST}: ${TARGET_VHOST}
`
)

// shell is a working directory, a home and an environment of a test's own.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func newShell(t *testing.T) *shell {
	t.Helper()
	s := &shell{t: t, dir: t.TempDir()}
	s.export("HOME", t.TempDir())
	s.export("AWS_EC2_METADATA_DISABLED", "true")
	s.export("AWS_ACCESS_KEY_ID", testbed.S3AccessKey)
	s.export("AWS_SECRET_ACCESS_KEY", testbed.S3SecretKey)
	s.export("AWS_ENDPOINT_URL", "http://"+testbed.Addr(testbed.FreePort(t)))
	return s
}

// withOrders returns a shell whose source has a queue "orders" of n messages.
func withOrders(t *testing.T, n int) (*shell, *testbed.VHost) {
	t.Helper()
	s, source := newShell(t), testbed.Source(t).VHost(t)
	s.use("SOURCE", source)
	source.Declare(t, "orders", testbed.Classic, nil)
	source.Fill(t, "orders", n)
	s.write("backup.yaml", backupYAML)
	s.write("restore.yaml", restoreYAML)
	return s, source
}

// fill declares queues, each with numbered messages.
func fill(t *testing.T, v *testbed.VHost, queueType string, messages int, queues ...string) {
	t.Helper()
	for _, queue := range queues {
		v.Declare(t, queue, queueType, nil)
		v.Fill(t, queue, messages)
	}
}

// newTarget points the shell at an empty vhost on the other broker.
func (s *shell) newTarget() *testbed.VHost {
	target := testbed.Target(s.t).VHost(s.t)
	s.use("TARGET", target)
	return target
}

func (s *shell) export(name string, value any) { s.env = append(s.env, fmt.Sprint(name, "=", value)) }

func (s *shell) use(role string, v *testbed.VHost) {
	s.export(role+"_VHOST", v.Name)
	s.export(role+"_ADDRESS", testbed.Addr(v.Broker.AMQPPort))
	s.export(role+"_API", v.Broker.ManagementURL())
	s.export(role+"_STREAM_PORT", v.Broker.StreamPort)
	s.login(role, testbed.User{Name: testbed.Username, Password: testbed.Password})
}

func (s *shell) login(role string, user testbed.User) {
	s.export(role+"_USER", user.Name)
	s.export(role+"_PASSWORD", user.Password)
}

func (s *shell) path(name string) string { return filepath.Join(s.dir, name) }

func (s *shell) write(name, text string) {
	s.t.Helper()
	must(s.t, os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
	must(s.t, os.WriteFile(s.path(name), []byte(text), 0o600))
}

// file writes a job, and returns the name to give to --config.
func (s *shell) file(yaml string) string {
	s.t.Helper()
	s.write("job.yaml", yaml)
	return "job.yaml"
}

func (s *shell) read(name string) string {
	s.t.Helper()
	data, err := os.ReadFile(s.path(name))
	must(s.t, err)
	return string(data)
}

func (s *shell) glob(pattern string) []string {
	s.t.Helper()
	names, err := fs.Glob(os.DirFS(s.dir), pattern)
	must(s.t, err)
	return names
}

// awaitFiles waits until some file matches pattern.
func (s *shell) awaitFiles(pattern string) {
	s.t.Helper()
	testbed.Eventually(s.t, func() error {
		if len(s.glob(pattern)) == 0 {
			return fmt.Errorf("no file matches %s", pattern)
		}
		return nil
	})
}
