package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/lockedfile"
)

// A Program is one pinned version of an outside program.
type Program struct {
	Package string
	Version string
	Command string

	// banner is the word by which `Command --version` names Version.
	banner string
	npm    bool
	// folder holds a RabbitMQ that the developer supplies, and that is never installed.
	folder string
}

// The pinned programs, apart from RabbitMQ.
var (
	Terraform    = Program{Package: "terraform", Version: "1.15.5", Command: "terraform", banner: "v1.15.5"}
	OldTerraform = Program{Package: "terraform", Version: "1.5.7", Command: "terraform", banner: "v1.5.7"}
	OpenTofu     = Program{Package: "opentofu", Version: "1.11.5", Command: "tofu", banner: "v1.11.5"}

	minio = Program{
		Package: "minio-server", Version: "2025.01.20.14.49.07", Command: "minio",
		banner: "RELEASE.2025-01-20T14-49-07Z",
	}
	azurite = Program{Package: "azurite", Version: "3.37.0", Command: "azurite-blob", banner: "3.37.0", npm: true}
	linter  = Program{Package: "golangci-lint", Version: "2.12.2", Command: "golangci-lint", banner: "2.12.2"}
)

// Programs returns every program that the checks need, newer versions first.
func Programs() []Program {
	return []Program{
		RabbitMQ4, RabbitMQ41, RabbitMQ3, RabbitMQ312, RabbitMQ310,
		Terraform, OldTerraform, OpenTofu, minio, azurite, linter,
	}
}

// String returns the package and version, as in "terraform-1.15.5".
func (p Program) String() string { return p.Package + "-" + p.Version }

// Path is [Program.Find] for tests.
func (p Program) Path(tb testing.TB) string {
	tb.Helper()
	path, err := p.Find(tb.Context())
	check(tb, err)
	return path
}

// Find returns the program's path: the copy installed earlier, else the one on PATH if it is the
// pinned version, else a copy that it installs now. Processes may call it concurrently.
func (p Program) Find(ctx context.Context) (string, error) {
	if p.folder != "" {
		return p.serverInFolder()
	}
	dir, err := installDir()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(dir, p.String())
	unlock, err := lockedfile.MutexAt(prefix + ".lock").Lock()
	if err != nil {
		return "", fmt.Errorf("lock %s: %w", p, err)
	}
	defer unlock()

	// The marker is written last, so an interrupted installation is done again.
	marker := filepath.Join(prefix, ".installed")
	if _, err := os.Stat(marker); err == nil {
		return p.pathIn(prefix), nil
	}
	if path, err := exec.LookPath(p.Command); err == nil && p.isPinned(ctx, path) {
		return path, nil
	}
	if err := p.install(ctx, prefix); err != nil {
		return "", fmt.Errorf("install %s: %w", p, err)
	}
	return p.pathIn(prefix), os.WriteFile(marker, nil, 0o600)
}

func (p Program) pathIn(prefix string) string {
	if p.npm {
		return filepath.Join(prefix, "node_modules", ".bin", p.Command)
	}
	return filepath.Join(prefix, "bin", p.Command)
}

func (p Program) isPinned(ctx context.Context, path string) bool {
	if p.Package == rabbitMQPackage {
		return serverVersion(path) == p.Version
	}
	cmd := exec.CommandContext(ctx, path, "--version")
	cmd.Env = append(os.Environ(), "CHECKPOINT_DISABLE=1")
	out, err := cmd.Output()
	return err == nil && slices.Contains(strings.Fields(string(out)), p.banner)
}

func (p Program) install(ctx context.Context, prefix string) error {
	cmd, err := p.installer(ctx, prefix)
	if err != nil {
		return err
	}
	if err := os.RemoveAll(prefix); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "testbed: installing %s into %s\n", p, prefix)
	_, err = output(cmd)
	return err
}

func (p Program) installer(ctx context.Context, prefix string) (*exec.Cmd, error) {
	if p.npm {
		if _, err := exec.LookPath("npm"); err != nil {
			return nil, errors.New("npm is not on PATH: install Node.js 20 or later")
		}
		return exec.CommandContext(ctx, "npm", "install", "--prefix", prefix,
			"--no-audit", "--no-fund", "--ignore-scripts", p.Package+"@"+p.Version), nil
	}
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if path, err := exec.LookPath(name); err == nil {
			return exec.CommandContext(ctx, path, "create", "--yes", "--quiet", "--prefix", prefix,
				"--override-channels", "--channel", "conda-forge", p.Package+"="+p.Version), nil
		}
	}
	return nil, fmt.Errorf("none of micromamba, mamba and conda is on PATH: install one of them, or put %s %s on PATH",
		p.Command, p.Version)
}

// installDir resolves links, because conda packages record the path that they were installed under.
func installDir() (string, error) {
	dir := os.Getenv(EnvDir)
	if dir == "" {
		root, err := checkoutRoot()
		if err != nil {
			return "", err
		}
		dir = filepath.Join(root, ".testbed")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

// startDir is read before any test can change the working directory.
var startDir, _ = os.Getwd()

// checkoutRoot returns the top folder of the checkout in which the process was started.
func checkoutRoot() (string, error) {
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "tools", "testbed", "doc.go")); err == nil {
			return dir, nil
		}
	}
	return "", fmt.Errorf("%s is not inside a checkout of the project: run from one", startDir)
}
