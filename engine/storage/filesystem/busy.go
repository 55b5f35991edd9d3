package filesystem

import (
	"context"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

const (
	// busyTimeout is ample for reading the largest manifest, or for a virus scan.
	busyTimeout = 30 * time.Second
	busyPoll    = 20 * time.Millisecond
)

// retryWhile repeats an operation for as long as its file is busy. Windows, and
// its shares on any system, will not replace or delete a file that a reader has open.
func retryWhile(ctx context.Context, busy func(error) bool, operation func() error) error {
	for deadline := time.Now().Add(busyTimeout); ; {
		err := operation()
		if !busy(err) {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%w. It stayed so for %v; close any program that has the file open", err, busyTimeout)
		}
		if err := wait.For(ctx, busyPoll); err != nil {
			return err
		}
	}
}
