package testbed

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/goccy/go-yaml"
)

// Settings are a job, or a section of one, under the names that YAML and HCL share.
type Settings = map[string]any

// Settings returns a source or target section that reaches the broker as its administrator.
func (b *Broker) Settings() Settings {
	return Settings{
		"amqp_url":            b.AMQPURL("/"),
		"management_url":      b.ManagementURL(),
		"management_username": Username,
		"management_password": Password,
		"stream_port":         b.StreamPort,
	}
}

// S3Settings returns a storage section for a bucket of the MinIO, or the proxy to it, on port.
func S3Settings(port int, bucket string) Settings {
	return Settings{
		"backend": "s3", "bucket": bucket, "region": S3Region,
		"endpoint": "http://" + Addr(port), "allow_http": true, "path_style": true,
		"access_key": S3AccessKey, "secret_key": S3SecretKey,
	}
}

// ExecutorCommand writes job into dir, and returns a run of the executor on it that has not
// started. The run has dir as its home, so its checkpoints and spool stay there.
func ExecutorCommand(ctx context.Context, dir string, job Settings, args ...string) (*exec.Cmd, error) {
	executor, err := Executor.Find(ctx)
	if err != nil {
		return nil, err
	}
	text, err := yaml.Marshal(job)
	if err != nil {
		return nil, err
	}
	config := filepath.Join(dir, "job.yaml")
	cmd := exec.CommandContext(ctx, executor, args...)
	cmd.Args = append(cmd.Args, "--config", config)
	cmd.Dir, cmd.Env = dir, serverEnv(dir, executor, "TMPDIR="+dir, "AWS_EC2_METADATA_DISABLED=true")
	return cmd, os.WriteFile(config, text, 0o600)
}
