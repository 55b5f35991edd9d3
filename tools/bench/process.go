package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// measureFlag makes this program a small parent for the command that follows. Linux counts a
// parent's memory into its child's peak, and the benchmark itself holds many messages.
const measureFlag = "-measure-child"

// helpIfAsked does the work of one of the benchmark's own child processes, and exits.
func helpIfAsked() {
	var err error
	switch args := os.Args[1:]; {
	case len(args) > 1 && args[0] == measureFlag:
		err = measure(args[1], args[2:])
	case len(args) == 4 && args[0] == consumeFlag:
		err = consume(args[1:])
	default:
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// measure runs a program and prints its sample.
func measure(program string, args []string) error {
	// The child is told to stop when standard input ends, which it also does if the benchmark dies.
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		_, _ = os.Stdin.Read(make([]byte, 1))
		cancel()
	}()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stderr, cmd.WaitDelay = os.Stderr, time.Minute
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	start := time.Now()
	if err := cmd.Run(); err != nil && !errors.Is(err, context.Canceled) {
		return err
	}
	state := cmd.ProcessState
	return json.NewEncoder(os.Stdout).Encode(sample{
		Elapsed: time.Since(start), PeakBytes: peakBytes(state), CPU: state.UserTime() + state.SystemTime(),
	})
}

// command records the time and peak memory of a program, whose output it discards.
func (t *trial) command(step string, items int, cmd *exec.Cmd) {
	t.commandDuring(step, items, cmd, nil)
}

// commandDuring is command for a program that runs until it is stopped, which is when meanwhile returns.
func (t *trial) commandDuring(step string, items int, cmd *exec.Cmd, meanwhile func()) {
	t.record(step, items, func() (s sample, err error) {
		self, err := os.Executable()
		if err != nil {
			return s, err
		}
		var stdout, stderr bytes.Buffer
		parent := exec.CommandContext(t.ctx, self, append([]string{measureFlag, cmd.Path}, cmd.Args[1:]...)...)
		parent.Dir, parent.Env, parent.Stdout, parent.Stderr = cmd.Dir, cmd.Env, &stdout, &stderr
		stdin, err := parent.StdinPipe()
		if err != nil {
			return s, err
		}
		parent.Cancel = stdin.Close
		if err := parent.Start(); err != nil {
			return s, err
		}
		if meanwhile != nil {
			meanwhile()
			_ = stdin.Close() // Wait reports what became of the program.
		}
		if err := errors.Join(t.err, parent.Wait()); err != nil {
			return s, fmt.Errorf("%s %s: %w\n%s", filepath.Base(cmd.Path), cmd.Args[1], err, &stderr)
		}
		err = json.Unmarshal(stdout.Bytes(), &s)
		return s, err
	})
}
