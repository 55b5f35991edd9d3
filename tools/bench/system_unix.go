//go:build unix

package main

import (
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// peakBytes returns the greatest resident size that the process reached.
func peakBytes(state *os.ProcessState) int64 {
	peak := state.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS != "darwin" {
		peak *= kib
	}
	return int64(peak) //nolint:unconvert // The field has 32 bits on some systems.
}

// flushDisks keeps a step from paying for what the one before it wrote.
func flushDisks() { unix.Sync() }
