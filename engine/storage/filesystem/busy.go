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
	err := wait.Retry(ctx, busyTimeout, busyPoll, busy, operation)
	if busy(err) {
		return fmt.Errorf("%w. The file stayed busy for %v. Close any program that has the file open", err, busyTimeout)
	}
	return err
}
