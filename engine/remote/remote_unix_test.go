//go:build unix

package remote

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/event"
)

// writeScript is not for parallel tests: a script cannot be run while a fork
// elsewhere still has it open for writing.
func writeScript(t *testing.T, script string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "rabbitmq-backup")
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+script+"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAnotherProgramIsRefusedByNameAndSentNoRequest(t *testing.T) {
	for name, tc := range map[string]struct {
		script string
		want   []string
	}{
		"later protocol": {
			script: fmt.Sprintf(`echo '{"protocol":%d,"version":"9.1.0"}'; exec cat >"$0.stdin"`, protocolVersion+1),
			want:   []string{"version 9.1.0", fmt.Sprintf("protocol %d, not %d", protocolVersion+1, protocolVersion)},
		},
		"no serve command": {script: `echo "unrecognized subcommand $1" >&2; exit 2`, want: []string{"unrecognized subcommand serve"}},
		"usage text":       {script: `echo Usage; exec cat >"$0.stdin"`, want: []string{"does not answer the serve command"}},
	} {
		t.Run(name, func(t *testing.T) {
			path := writeScript(t, tc.script)
			_, err := waiting.Do(t.Context(), Executor{Path: path}, struct{}{}, event.Observer{})
			wantError(t, err, append(tc.want, path, "not compatible")...)
			if told, _ := os.ReadFile(path + ".stdin"); len(told) > 0 {
				t.Errorf("it was sent %q", told)
			}
		})
	}
}

func TestTheTerminalsInterruptDoesNotReachTheExecutor(t *testing.T) {
	p, err := self(t).start(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if group, err := syscall.Getpgid(p.cmd.Process.Pid); err != nil || group == syscall.Getpgrp() {
		t.Errorf("the executor is in process group %d, %v; want one of its own", group, err)
	}
	if err := p.wait(); err != nil {
		t.Errorf("closing stdin before a request: %v", err)
	}
}

func TestAnExecutorThatCannotBeUnderstoodIsNotLeftBlocked(t *testing.T) {
	path := writeScript(t, fmt.Sprintf(`echo '{"protocol":%d}'; read request; echo noise; exec head -c 1000000 /dev/zero`, protocolVersion))
	_, err := waiting.Do(t.Context(), Executor{Path: path}, struct{}{}, event.Observer{})
	wantError(t, err, "ended without a result")
}
