package archive

import "sync"

// crew runs tasks in order, on one goroutine for each core. Each takes its next
// task itself, as waking another would move the work to a cold cache. They end
// when none is waiting, so a crew needs no closing.
type crew struct {
	mu      sync.Mutex
	waiting []func()
	running int
}

// add never waits.
func (c *crew) add(task func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting = append(c.waiting, task); c.running < cores {
		c.running++
		go c.work()
	}
}

func (c *crew) work() {
	for task := c.take(); task != nil; task = c.take() {
		task()
	}
}

// take returns nil to a goroutine that is to end.
func (c *crew) take() (task func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.waiting) == 0 {
		c.running--
		return nil
	}
	task, c.waiting = c.waiting[0], c.waiting[1:]
	return task
}
