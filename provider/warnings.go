package provider

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
)

// warningLog sees to it that Terraform prints each warning, and prints it once. Of the
// warnings that have one summary, Terraform prints only the first, whichever resources they are about.
type warningLog struct {
	client *client

	mu        sync.Mutex
	summaries map[string]bool
	// planned counts the warnings of plans that no apply has repeated yet.
	planned map[jobWarning]int
}

// A jobWarning is one warning about the resources that have one configuration.
type jobWarning struct{ config, summary, detail string }

func newWarningLog(c *client) *warningLog {
	return &warningLog{client: c, summaries: map[string]bool{}, planned: map[jobWarning]int{}}
}

func warningAbout(configured *tfprotov6.DynamicValue, d *tfprotov6.Diagnostic) jobWarning {
	warning := jobWarning{summary: d.Summary, detail: d.Detail}
	if configured != nil {
		warning.config = string(configured.MsgPack)
	}
	return warning
}

func isWarning(d *tfprotov6.Diagnostic) bool {
	return d.Severity == tfprotov6.DiagnosticSeverityWarning
}

// ofPlan tags the warnings of a plan, and remembers them.
func (l *warningLog) ofPlan(configured *tfprotov6.DynamicValue, diags []*tfprotov6.Diagnostic) {
	l.mu.Lock()
	for _, d := range diags {
		if isWarning(d) {
			l.planned[warningAbout(configured, d)]++
		}
	}
	l.mu.Unlock()
	l.tag(diags)
}

// ofApply tags the warnings of an apply. It drops those of the plan that Terraform made
// just before, which it prints with them.
func (l *warningLog) ofApply(configured *tfprotov6.DynamicValue, diags []*tfprotov6.Diagnostic) []*tfprotov6.Diagnostic {
	l.mu.Lock()
	diags = slices.DeleteFunc(diags, func(d *tfprotov6.Diagnostic) bool {
		warning := warningAbout(configured, d)
		if !isWarning(d) || l.planned[warning] == 0 {
			return false
		}
		l.planned[warning]--
		return true
	})
	l.mu.Unlock()
	l.tag(diags)
	return diags
}

// tag gives each warning a summary of its own. A provider is not told a resource's address,
// and a counter would repeat itself in each alias of the provider, which is another process.
func (l *warningLog) tag(diags []*tfprotov6.Diagnostic) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, d := range diags {
		if !isWarning(d) {
			continue
		}
		sum := sha256.Sum256(fmt.Appendln(nil, d.Detail, l.client.address(sourceSection), l.client.address(targetSection), storageLocation(l.client.settings.Storage)))
		tagged := func() string { return fmt.Sprintf("%s [%x]", d.Summary, sum[:3]) }
		for l.summaries[tagged()] {
			sum = sha256.Sum256(sum[:])
		}
		d.Summary = tagged()
		l.summaries[d.Summary] = true
	}
}
