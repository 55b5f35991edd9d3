package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// Wrappers such as timeout(1) deliver one signal twice: to the process, and to
// its group. That must not count as a second interrupt.
const duplicateSignalWindow = 50 * time.Millisecond

// interruptible calls work with a context that the first stop signal cancels,
// saying what the stop waits for. A second signal ends the process at once.
func (c *console) interruptible(ctx context.Context, waitingFor string, work func(context.Context) error) error {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // nohup ignores SIGHUP.
		signal.Notify(signals, syscall.SIGHUP)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	// The watcher lasts as long as the process, so that a signal that comes
	// after the work cannot cut its report short.
	log := c.log()
	go func() {
		<-signals
		cancel(errInterrupted)
		first := time.Now()
		// A stalled terminal must not keep the second signal waiting.
		go log.Warn("stopping, and waiting for " + waitingFor + ". Interrupt again to exit at once")
		for range signals {
			if time.Since(first) > duplicateSignalWindow {
				os.Exit(exitInterrupted)
			}
		}
	}()

	err := work(ctx)
	// Any other error is a failure of its own, such as that of a last write.
	if errors.Is(err, context.Canceled) && ctx.Err() != nil && !errors.Is(err, errInterrupted) {
		return fmt.Errorf("%w: %w", errInterrupted, err)
	}
	return err
}
