package provider

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/provider/binding"
)

const noEffect = "Setting has no effect"

// maxListed keeps a diagnostic about thousands of queues readable.
const maxListed = 20

// renames turns the start of a setting's path in a job into its start here. The
// first that fits is used.
var renames = [][2]string{
	{"source.queues", "queues"},
	{"source", sourceSection},
	{"target", targetSection},
	{"backup.", ""},
	{"restore.", ""},
}

var providerSections = []string{
	sourceSection, targetSection, storageSection, encryptionSection, checkpointsSection, executorSection,
}

// attributeName returns the dotted Terraform name of a job's setting.
func attributeName(setting string) string {
	for _, rename := range renames {
		if rest, ok := strings.CutPrefix(setting, rename[0]); ok {
			return rename[1] + rest
		}
	}
	return setting
}

// topAttribute returns the top-level attribute, or the section of the provider
// block, that holds a job's setting.
func topAttribute(setting string) string { return binding.Root(attributeName(setting)) }

func inProviderBlock(setting string) bool {
	return slices.Contains(providerSections, topAttribute(setting))
}

// locate makes a diagnostic point at the attribute for a job's setting. It names
// the top-level attribute, because Terraform 1.5 can find no other.
func locate(d diag.Diagnostic, setting string) diag.Diagnostic {
	if topAttribute(setting) == "" || inProviderBlock(setting) {
		return d
	}
	return diag.WithPath(path.Root(topAttribute(setting)), d)
}

// explain words a fault in a setting with its Terraform name.
func explain(field *config.FieldError) string {
	name := attributeName(field.Path)
	if inProviderBlock(field.Path) {
		name += " (in the provider block)"
	}
	return name + ": " + field.Problem
}

// report adds an error, if there is one, and says whether it did. Faults in
// settings each point at their attribute.
func report(diags *diag.Diagnostics, summary string, err error) bool {
	if err == nil {
		return false
	}
	rest := err.Error()
	for _, field := range config.FieldErrors(err) {
		diags.Append(locate(diag.NewErrorDiagnostic(summary, unwrapped(explain(field))), field.Path))
		rest = withoutLines(rest, field.Error())
	}
	if rest = strings.TrimSpace(rest); rest != "" {
		diags.AddError(summary, unwrapped(rest))
	}
	return true
}

// withoutLines removes part from text, with whatever precedes it on its line.
func withoutLines(text, part string) string {
	before, after, found := strings.Cut(text, part)
	if !found {
		return text
	}
	return before[:strings.LastIndex(before, "\n")+1] + after
}

// reportSettings adds the faults of the provider block itself. They point at no
// attribute, because Terraform would print its source, with any secret written there.
func reportSettings(diags *diag.Diagnostics, err error) {
	for _, field := range config.FieldErrors(err) {
		diags.AddError("Invalid provider setting", unwrapped(field.Error()))
	}
}

// warnIgnored names the settings that have no effect on a job.
func warnIgnored(diags *diag.Diagnostics, job config.Job) {
	for _, field := range job.Warnings() {
		diags.Append(locate(diag.NewWarningDiagnostic(noEffect, unwrapped(explain(field))), field.Path))
	}
}

// warnOf adds one warning that lists the lines, if there are any.
func warnOf(diags *diag.Diagnostics, summary string, lines []string) {
	if len(lines) > 0 {
		diags.AddWarning(summary, listed(lines))
	}
}

// postpone says which checks wait for which values.
func postpone(diags *diag.Diagnostics, checks string, unknown binding.Unknown) {
	diags.AddWarning("Checks postponed until apply",
		fmt.Sprintf("Not known yet: %v. %s at apply, before anything is changed.", unknown, checks))
}

func listed(lines []string) string {
	if len(lines) == 1 {
		return unwrapped(lines[0])
	}
	return unwrapped("• " + strings.Join(config.Capped(lines, maxListed), "\n• "))
}

// unwrapped is for the engine's texts, any of which may hold a command to paste.
// Terraform breaks a long line unless it starts with a space.
func unwrapped(text string) string {
	return "  " + strings.ReplaceAll(text, "\n", "\n  ")
}
