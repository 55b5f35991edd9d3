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

// predecessors are those of one resource type that Delete has set aside.
// Terraform does not say which is whose, so they are matched by definition.
type predecessors struct {
	mu      sync.Mutex
	waiting []*predecessor
	// successors have run another job than a predecessor's, but it is not yet clear whose.
	successors []definition
}

func (p *predecessors) add(old *predecessor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting = append(p.waiting, old)
}

// of returns those that a new resource could be replacing.
func (p *predecessors) of(successor definition) []*predecessor {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.match(successor)
}

func (p *predecessors) match(successor definition) []*predecessor {
	return slices.DeleteFunc(slices.Clone(p.waiting), func(old *predecessor) bool { return !old.plan.Successor.mayBe(successor) })
}

// take reports whether old was still there to be taken.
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
func (p *predecessors) supersede(successor definition) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.match(successor)) > 0 {
		p.successors = append(p.successors, successor)
	}
}

// superseded returns, once, those that have as many successors as they number,
// so that none is left to be inherited. They stay in case that count is wrong.
func (p *predecessors) superseded() (done []*predecessor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, old := range p.waiting {
		if slices.Contains(done, old) {
			continue
		}
		alike := p.match(old.plan.Successor)
		others := slices.DeleteFunc(slices.Clone(p.successors), old.plan.Successor.mayBe)
		if len(p.successors)-len(others) >= len(alike) {
			done, p.successors = append(done, alike...), others
		}
	}
	return done
}
