package provider

import (
	"crypto/rand"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
)

// warningLog sees to it that Terraform prints each warning, and prints it once. Of the
// warnings that have one summary, Terraform prints only the first, whichever resources they are about.
type warningLog struct {
	mu sync.Mutex
	// planned counts the warnings of plans that no apply has repeated yet.
	planned map[jobWarning]int
}

// A jobWarning is one warning about the resources that have one configuration.
type jobWarning struct{ config, summary, detail string }

func newWarningLog() *warningLog {
	return &warningLog{planned: map[jobWarning]int{}}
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
	defer l.mu.Unlock()
	for _, d := range diags {
		if isWarning(d) {
			l.planned[warningAbout(configured, d)]++
		}
	}
	tagWarnings(diags)
}

// ofApply tags the warnings of an apply. It drops those of the plan that Terraform made
// just before, which it prints with them.
func (l *warningLog) ofApply(configured *tfprotov6.DynamicValue, diags []*tfprotov6.Diagnostic) []*tfprotov6.Diagnostic {
	l.mu.Lock()
	defer l.mu.Unlock()
	diags = slices.DeleteFunc(diags, func(d *tfprotov6.Diagnostic) bool {
		warning := warningAbout(configured, d)
		if !isWarning(d) || l.planned[warning] == 0 {
			return false
		}
		l.planned[warning]--
		return true
	})
	tagWarnings(diags)
	return diags
}

// tagWarnings gives each warning a summary of its own. The tag is random because a provider is not told
// a resource's address, and each of its aliases is another process, which may have the very same warning.
func tagWarnings(diags []*tfprotov6.Diagnostic) {
	const tagLength = 6
	for _, d := range diags {
		if isWarning(d) {
			d.Summary += " [" + strings.ToLower(rand.Text()[:tagLength]) + "]"
		}
	}
}
