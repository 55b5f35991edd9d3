package testbed

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"
)

// startTimeout is far above a server's usual start, because test machines are busy.
const startTimeout = 4 * time.Minute

// A process is a server that runs in the background and writes to a log file.
type process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// startProcess runs a server in dir. It takes no context: a server outlives the call that starts it.
func startProcess(dir string, env []string, path string, args ...string) (*process, error) {
	p := &process{
		cmd:    exec.CommandContext(context.Background(), path, args...),
		log:    filepath.Join(dir, filepath.Base(path)+".log"),
		exited: make(chan struct{}),
	}
	log, err := os.OpenFile(p.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = dir, env, log, log
	p.cmd.SysProcAttr = dieWithParent()

	started := make(chan error)
	go func() {
		// Linux ties the child to the thread that started it, so that thread must last.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := p.cmd.Start()
		started <- err
		if err == nil {
			_ = p.cmd.Wait() // Servers end by a signal; await reports an early exit.
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// await polls until ready succeeds, and gives up at once if the server exits.
func (p *process) await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	go func() {
		select {
		case <-p.exited:
			cancel()
		case <-ctx.Done():
		}
	}()
	if err := Poll(ctx, ready); err != nil {
		log, _ := os.ReadFile(p.log)
		return fmt.Errorf("%s did not come up: %w\n%s", filepath.Base(p.cmd.Path), err, log[max(0, len(log)-4000):])
	}
	return nil
}

// kill ends the server, if there is one, and waits until it has gone.
func (p *process) kill() {
	if p != nil {
		_ = p.cmd.Process.Kill() // It fails only if the process has already gone.
		<-p.exited
	}
}

// output runs cmd and returns its standard output. An error includes all that cmd printed.
func output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s %v: %w\n%s%s", filepath.Base(cmd.Path), cmd.Args[1:], err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

// serverEnv returns a minimal environment, so that the developer's own settings cannot reach a server.
func serverEnv(home, program string, more ...string) []string {
	path := filepath.Dir(program) + string(os.PathListSeparator) + os.Getenv("PATH")
	return append([]string{"HOME=" + home, "PATH=" + path, "LANG=C.UTF-8"}, more...)
}
