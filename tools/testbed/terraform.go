package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// ProviderAddress is the source under which workspaces find the provider.
const ProviderAddress = "terraform.local/local/rabbitmqbackup"

// A Workspace is a Terraform working directory in which the built provider is the only one that
// can be installed. It has its own home, so no run touches the developer's files.
type Workspace struct {
	// Dir holds the configuration and the state.
	Dir string
	// Env is the environment of every command. Callers may append to it.
	Env []string

	cli string
}

// OpenWorkspace lays out a workspace under root, for [Terraform], [OldTerraform] or [OpenTofu].
// It writes the required_providers block to versions.tf, and runs init.
func OpenWorkspace(ctx context.Context, cli Program, root string) (*Workspace, error) {
	path, err := cli.Find(ctx)
	if err != nil {
		return nil, err
	}
	config, err := mirrorProvider(ctx, root)
	if err != nil {
		return nil, err
	}
	w := &Workspace{
		Dir: filepath.Join(root, "work"),
		Env: serverEnv(root, path, "TF_CLI_CONFIG_FILE="+config,
			"CHECKPOINT_DISABLE=1", "TF_IN_AUTOMATION=1", "TF_INPUT=0", "AWS_EC2_METADATA_DISABLED=true"),
		cli: path,
	}
	versions := fmt.Sprintf("terraform {\n  required_providers {\n    rabbitmqbackup = { source = %q }\n  }\n}\n", ProviderAddress)
	if err := errors.Join(os.MkdirAll(w.Dir, 0o750), w.Write("versions.tf", versions)); err != nil {
		return nil, err
	}
	_, err = w.Run(ctx, "init", "-no-color")
	return w, err
}

// NewWorkspace opens a workspace that lasts as long as the test, with config as its main.tf.
func NewWorkspace(tb testing.TB, cli Program, config string) *Workspace {
	tb.Helper()
	w, err := OpenWorkspace(tb.Context(), cli, tb.TempDir())
	check(tb, err)
	check(tb, w.Write("main.tf", config))
	return w
}

// mirrorProvider installs the built provider into a filesystem mirror under root, and returns the
// path of a CLI configuration that allows no other source.
func mirrorProvider(ctx context.Context, root string) (string, error) {
	provider, err := Provider.Find(ctx)
	if err != nil {
		return "", err
	}
	mirror := filepath.Join(root, "mirror")
	dir := filepath.Join(mirror, filepath.FromSlash(ProviderAddress), "0.1.0", runtime.GOOS+"_"+runtime.GOARCH)
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return "", err
	}
	if err := os.Symlink(provider, filepath.Join(dir, filepath.Base(provider))); err != nil {
		return "", err
	}
	path := filepath.Join(root, "cli.tfrc")
	config := fmt.Sprintf("provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n", mirror)
	return path, os.WriteFile(path, []byte(config), 0o600)
}

// Write creates or replaces a file in the working directory.
func (w *Workspace) Write(name, text string) error {
	return os.WriteFile(filepath.Join(w.Dir, name), []byte(text), 0o600)
}

// Command returns a run of the CLI that has not started, for callers that signal it or want its
// exit code.
func (w *Workspace) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, w.cli, args...)
	cmd.Dir, cmd.Env = w.Dir, w.Env
	return cmd
}

// Run runs the CLI and returns its standard output. An error includes all that it printed.
func (w *Workspace) Run(ctx context.Context, args ...string) (string, error) {
	return output(w.Command(ctx, args...))
}

// MustRun is [Workspace.Run] for tests.
func (w *Workspace) MustRun(tb testing.TB, args ...string) string {
	tb.Helper()
	out, err := w.Run(tb.Context(), args...)
	check(tb, err)
	return out
}
