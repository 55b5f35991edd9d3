package queue

import (
	"context"

	"golang.org/x/sync/semaphore"
)

// spoolBudget keeps reads that each fit in the spool from filling it together.
type spoolBudget struct {
	size  int64
	bytes *semaphore.Weighted
}

// spoolShare is one queue's part of the budget.
type spoolShare struct {
	budget spoolBudget
	size   int64
}

// grow gives up the present share before it waits for a larger one, so that two queues cannot deadlock.
func (s *spoolShare) grow(ctx context.Context, size int64, onWait func()) error {
	if size = min(size, s.budget.size); size <= s.size {
		return nil
	}
	s.release()
	if !s.budget.bytes.TryAcquire(size) {
		onWait()
		if err := s.budget.bytes.Acquire(ctx, size); err != nil {
			return err
		}
	}
	s.size = size
	return nil
}

func (s *spoolShare) release() {
	s.budget.bytes.Release(s.size)
	s.size = 0
}
