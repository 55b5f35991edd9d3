package testbed

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/lockedfile"
)

// A Binary is one of the project's own programs.
type Binary struct {
	name, pkg string

	once sync.Once
	path string
	err  error
}

// The project's programs.
var (
	Executor = &Binary{name: "rabbitmq-backup", pkg: "./executor"}
	Provider = &Binary{name: "terraform-provider-rabbitmqbackup", pkg: "."}
)

// Path is [Binary.Find] for tests.
func (b *Binary) Path(tb testing.TB) string {
	tb.Helper()
	path, err := b.Find(tb.Context())
	check(tb, err)
	return path
}

// Find returns the program's path in the folder that [EnvBin] names. Without that, it builds the
// program from the checkout, once for the process.
func (b *Binary) Find(ctx context.Context) (string, error) {
	if dir := os.Getenv(EnvBin); dir != "" {
		path, err := filepath.Abs(filepath.Join(dir, b.name))
		if err != nil {
			return "", err
		}
		return exec.LookPath(path)
	}
	b.once.Do(func() { b.path, b.err = b.build(ctx) })
	return b.path, b.err
}

// build always writes to the same path, so that Go links again only after a change.
func (b *Binary) build(ctx context.Context) (string, error) {
	root, err := checkoutRoot()
	if err != nil {
		return "", err
	}
	path := filepath.Join(root, "bin", "test", b.name)
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return "", err
	}
	unlock, err := lockedfile.MutexAt(path + ".lock").Lock()
	if err != nil {
		return "", err
	}
	defer unlock()
	cmd := exec.CommandContext(ctx, "go", "build", "-tags=disable_grpc_modules", "-ldflags=-s -w", "-o", path, b.pkg)
	cmd.Dir, cmd.Env = root, append(slices.Clone(startEnv), "CGO_ENABLED=0")
	_, err = output(cmd)
	return path, err
}

// startEnv is read before any test can change HOME, under which Go keeps its caches.
var startEnv = os.Environ()
