package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

// hangLimit is how long one run of the executor may take.
const hangLimit = 3 * time.Minute

// An executor runs the product in one cycle's folder, and keeps what it prints.
type executor struct {
	rig *rig
	dir string
	log bytes.Buffer
}

// A job is one run of the executor.
type job struct {
	verb     string
	settings testbed.Settings
	queues   []*queue
	// flow is the direction in which messages pass the broker's links. They pass the link
	// to storage the other way.
	flow proxy.Direction
}

// bytesOver returns a little less than the job will move over a link.
func (j job) bytesOver(l link) (total int) {
	for _, q := range j.queues {
		if l == storageLink || (l == streamLink) == (q.queueType == testbed.Stream) {
			total += q.depth * q.size
		}
	}
	return total
}

// execute runs the executor under a fault, mends what the fault broke, and returns the exit code.
func (x *executor) execute(ctx context.Context, j job, f *fault) (int, error) {
	limited, cancel := context.WithTimeout(ctx, hangLimit)
	defer cancel()
	cmd, err := testbed.ExecutorCommand(limited, x.dir, j.settings, j.verb)
	if err != nil {
		return 0, err
	}
	fmt.Fprintf(&x.log, "--- %s, planned fault: %s\n", j.verb, f.kind)
	cmd.Stdout, cmd.Stderr = &x.log, &x.log
	x.arm(j, f)
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	running, ended := context.WithCancel(limited)
	defer ended()
	struck := make(chan error)
	go func() { struck <- x.strike(ctx, running, cmd, f) }()
	_ = cmd.Wait() // The caller judges the exit code.
	hung := limited.Err()
	ended()
	err = <-struck
	x.rig.healLinks()
	x.rig.gate.shut.Store(false)
	fmt.Fprintf(&x.log, "--- %s %s: %s\n", j.verb, f, cmd.ProcessState)
	if hung != nil {
		return 0, fmt.Errorf("the %s did not end: %w", j.verb, hung)
	}
	return cmd.ProcessState.ExitCode(), err
}

func (x *executor) arm(j job, f *fault) {
	if f.kind == noFault {
		return
	}
	direction := j.flow
	if f.link == storageLink {
		direction = proxy.ToServer + proxy.ToClient - direction
	}
	x.rig.links[f.link].StallAfter(direction, int64(f.share*float64(j.bytesOver(f.link))))
}

// strike waits for the armed link to stall, and does the damage before it lets traffic go on.
func (x *executor) strike(ctx, running context.Context, cmd *exec.Cmd, f *fault) error {
	armed := x.rig.links[f.link]
	if f.struck = awaitStall(running, armed); !f.struck {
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
		x.rig.gate.shut.Store(true)
	case killNode:
		x.rig.cluster.Nodes[f.node].Kill()
	}
	armed.Heal()
	switch f.kind {
	case delay:
		armed.Delay(30 * time.Millisecond)
	case killNode:
		return x.rig.cluster.Start(ctx)
	}
	return nil
}

// awaitStall reports whether the link stalls before ctx ends.
func awaitStall(ctx context.Context, link *proxy.Proxy) bool {
	return testbed.Poll(ctx, func(context.Context) error {
		if !link.Stalled() {
			return errors.New("the link has not stalled")
		}
		return nil
	}) == nil
}

// output runs the executor with no fault, and returns its standard output.
func (x *executor) output(ctx context.Context, settings testbed.Settings, args ...string) ([]byte, error) {
	cmd, err := testbed.ExecutorCommand(ctx, x.dir, settings, args...)
	if err != nil {
		return nil, err
	}
	cmd.Stderr = &x.log
	return cmd.Output()
}
