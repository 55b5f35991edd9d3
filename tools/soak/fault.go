package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"time"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

type faultKind string

const (
	noFault    faultKind = "no fault"
	delay      faultKind = "delay"
	interrupt  faultKind = "interrupt"
	denyWrites faultKind = "denied writes"
	killJob    faultKind = "killed job"
	drop       faultKind = "dropped connections"
	killNode   faultKind = "killed node"
)

// hangLimit is how long one run of the executor may take.
const hangLimit = 3 * time.Minute

// A fault strikes when a share of the bytes that a link should carry has passed. That puts it in
// the middle of the work however fast the machine is.
type fault struct {
	kind   faultKind
	link   link
	share  float64
	node   int
	struck bool
}

// Killing a node is rare because its restart takes longer than a cycle.
var (
	restoreFaults = []faultKind{noFault, delay, interrupt, interrupt, killJob, killJob, killJob, drop, drop, drop, killNode}
	backupFaults  = append([]faultKind{denyWrites, denyWrites}, restoreFaults...)
)

func drawFault(random *rand.Rand, kinds []faultKind) *fault {
	return &fault{
		kind:  kinds[random.IntN(len(kinds))],
		link:  []link{amqpLink, amqpLink, streamLink, storageLink}[random.IntN(4)],
		share: random.Float64(),
		node:  random.IntN(3),
	}
}

func (f *fault) String() string {
	switch {
	case f.kind == noFault:
		return "with no fault"
	case !f.struck:
		return fmt.Sprintf("ended before its fault (%s)", f.kind)
	default:
		return fmt.Sprintf("with %s at %.0f%% of %s", f.kind, 100*f.share, f.link)
	}
}

// harmless reports whether the job has to succeed in spite of the fault.
func (f *fault) harmless() bool { return !f.struck || f.kind == delay }

// abrupt reports whether the job had no chance to end its work with the broker in good order.
func (f *fault) abrupt() bool {
	return f.struck && (f.kind == killJob || f.kind == killNode || f.kind == drop && f.link != storageLink)
}

// A job is one run of the executor.
type job struct {
	verb     string
	settings testbed.Settings
	// flow is the direction in which messages pass the broker's links. They pass the link
	// to storage the other way.
	flow proxy.Direction
}

// execute runs the executor under a fault, mends what the fault broke, and returns the exit code.
func (c *cycle) execute(ctx context.Context, j job, f *fault) (int, error) {
	limited, cancel := context.WithTimeout(ctx, hangLimit)
	defer cancel()
	cmd, err := testbed.ExecutorCommand(limited, c.dir, j.settings, j.verb)
	if err != nil {
		return 0, err
	}
	fmt.Fprintf(&c.log, "--- %s, planned fault: %s\n", j.verb, f.kind)
	cmd.Stdout, cmd.Stderr = &c.log, &c.log
	c.arm(j, f)
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	running, ended := context.WithCancel(limited)
	defer ended()
	struck := make(chan error)
	go func() { struck <- c.strike(ctx, running, cmd, f) }()
	_ = cmd.Wait() // The caller judges the exit code.
	hung := limited.Err()
	ended()
	err = <-struck
	c.healLinks()
	c.gate.shut.Store(false)
	fmt.Fprintf(&c.log, "--- %s %s: %s\n", j.verb, f, cmd.ProcessState)
	if f.struck {
		c.struck[j.verb+": "+string(f.kind)]++
	}
	if hung != nil {
		return 0, fmt.Errorf("the %s did not end: %w", j.verb, hung)
	}
	return cmd.ProcessState.ExitCode(), err
}

func (c *cycle) arm(j job, f *fault) {
	if f.kind == noFault {
		return
	}
	direction := j.flow
	if f.link == storageLink {
		direction = proxy.ToServer + proxy.ToClient - direction
	}
	c.links[f.link].StallAfter(direction, int64(f.share*float64(c.bytesOver(f.link))))
}

// strike waits for the armed link to stall, and does the damage before it lets traffic go on.
func (c *cycle) strike(ctx, running context.Context, cmd *exec.Cmd, f *fault) error {
	armed := c.links[f.link]
	f.struck = testbed.Poll(running, func(context.Context) error {
		if !armed.Stalled() {
			return errors.New("the link has not stalled")
		}
		return nil
	}) == nil
	if !f.struck {
		return nil
	}
	// A signal fails only if the job has just ended, which its exit code then shows.
	switch f.kind {
	case interrupt:
		_ = cmd.Process.Signal(os.Interrupt)
	case killJob:
		_ = cmd.Process.Kill()
	case drop:
		armed.DropAll()
	case denyWrites:
		c.gate.shut.Store(true)
	case killNode:
		c.cluster.Nodes[f.node].Kill()
	}
	armed.Heal()
	switch f.kind {
	case delay:
		armed.Delay(30 * time.Millisecond)
	case killNode:
		return c.cluster.Start(ctx)
	}
	return nil
}
