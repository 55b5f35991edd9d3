package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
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
	// The parked queue mostly has none, since its order is unknown for a while after some.
	parkedFaults = append(slices.Repeat([]faultKind{noFault}, 7), delay, interrupt, denyWrites, killJob, drop)
)

func drawFault(random *rand.Rand, kinds []faultKind) *fault {
	return &fault{
		kind:  pick(random, kinds...),
		link:  pick(random, amqpLink, amqpLink, streamLink, storageLink),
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
func (f *fault) abrupt() bool { return f.struck && f.cutsOff() }

func (f *fault) cutsOff() bool {
	return f.kind == killJob || f.kind == killNode || f.kind == drop && f.link != storageLink
}

// conditions names the fault as a row of the summary, if it struck.
func (f *fault) conditions() []string {
	if !f.struck {
		return nil
	}
	return []string{"fault: " + string(f.kind)}
}
