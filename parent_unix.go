//go:build unix

package main

import (
	"os"
	"time"
)

const parentPollInterval = 200 * time.Millisecond

// waitForParent returns once the process that started this one has exited.
func waitForParent() {
	for parent := os.Getppid(); os.Getppid() == parent; {
		time.Sleep(parentPollInterval)
	}
}
