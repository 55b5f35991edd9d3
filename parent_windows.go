package main

import "os"

// waitForParent returns once the process that started this one has exited.
func waitForParent() {
	parent, err := os.FindProcess(os.Getppid())
	if err == nil {
		_, err = parent.Wait()
	}
	if err != nil {
		select {} // A parent that cannot be watched is not known to be dead.
	}
}
