package provider

import (
	"slices"
	"sync"

	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// predecessor is the state of a resource that this apply is replacing.
type predecessor struct {
	state tftypes.Value
	plan  replacement
}

// predecessors holds the states of one resource type that Delete has left for Create.
// Terraform does not say which resource replaces which, so they are matched by job fingerprints.
type predecessors struct {
	mu      sync.Mutex
	waiting []*predecessor
	// successors ran a new job, and are not yet matched to the predecessor that they replace.
	successors []jobFingerprints
}

func (p *predecessors) add(old *predecessor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting = append(p.waiting, old)
}

// of returns the predecessors that a new resource could be replacing.
func (p *predecessors) of(successor jobFingerprints) []*predecessor {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.match(successor)
}

func (p *predecessors) match(successor jobFingerprints) []*predecessor {
	return slices.DeleteFunc(slices.Clone(p.waiting), func(old *predecessor) bool { return !old.plan.Successor.mayEqual(successor) })
}

// take removes old, and reports whether it was still in the list.
func (p *predecessors) take(old *predecessor) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.Index(p.waiting, old)
	if i >= 0 {
		p.waiting = slices.Delete(p.waiting, i, i+1)
	}
	return i >= 0
}

// supersede records a new resource that inherits nothing.
func (p *predecessors) supersede(successor jobFingerprints) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.match(successor)) > 0 {
		p.successors = append(p.successors, successor)
	}
}

// superseded returns, once, each group of matching predecessors that has a successor
// for every member, so none can be inherited. They stay listed in case the count is wrong.
func (p *predecessors) superseded() (done []*predecessor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, old := range p.waiting {
		if slices.Contains(done, old) {
			continue
		}
		alike := p.match(old.plan.Successor)
		others := slices.DeleteFunc(slices.Clone(p.successors), old.plan.Successor.mayEqual)
		if len(p.successors)-len(others) >= len(alike) {
			done, p.successors = append(done, alike...), others
		}
	}
	return done
}
