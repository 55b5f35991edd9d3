package clitest

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// process is a run of the executor.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr testbed.Output
}

// start runs the executor with the arguments of line, which has no quoting.
func (s *shell) start(line string) *process {
	s.t.Helper()
	return s.startProgram(testbed.Executor.Path(s.t), strings.Fields(line)...)
}

func (s *shell) startProgram(program string, args ...string) *process {
	s.t.Helper()
	p := &process{t: s.t, cmd: exec.CommandContext(s.t.Context(), program, args...)}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = s.dir, s.env, &p.stdout, &p.stderr
	must(s.t, p.cmd.Start())
	return p
}

// run fails the test unless the command exits with code and prints each text.
func (s *shell) run(line string, code int, texts ...string) *process {
	s.t.Helper()
	return s.start(line).wait(code, texts...)
}

func (p *process) wait(code int, texts ...string) *process {
	p.t.Helper()
	watchdog := time.AfterFunc(testbed.Patience, func() { _ = p.cmd.Process.Kill() })
	defer watchdog.Stop()
	_ = p.cmd.Wait() // The exit code is checked below.
	printed := p.stdout.String() + p.stderr.String()
	if got := p.cmd.ProcessState.ExitCode(); got != code {
		p.t.Fatalf("%q exited with %d, want %d:\n%s", p.cmd.Args[1:], got, code, printed)
	}
	wantText(p.t, printed, texts...)
	wantNoText(p.t, printed, testbed.Password, testbed.S3SecretKey, testbed.AzureKey, "AGE-SECRET-KEY-PQ-1")
	return p
}

func (p *process) signal(signal os.Signal) {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(signal))
}

func (p *process) kill() {
	p.t.Helper()
	p.signal(os.Kill)
	p.wait(-1)
}

func (p *process) awaitLog(text string) {
	p.t.Helper()
	testbed.Eventually(p.t, func() error { return contains(p.stderr.String(), text) })
}

// wantOneError checks that a failure is told once, in one line.
func (p *process) wantOneError() {
	p.t.Helper()
	_, message, found := strings.Cut(p.stderr.String(), "Error: ")
	if !found || strings.Count(message, "\n") != 1 {
		p.t.Errorf("want one line of error, got:\n%s", p.stderr.String())
	}
}
