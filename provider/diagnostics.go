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

// renames turns the start of a setting's path in a job into its start in Terraform.
// The first match is used.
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

// pointAt makes a diagnostic point at the attribute for a job's setting. It names
// the top-level attribute, because Terraform 1.5 can find no other.
func pointAt(d diag.Diagnostic, setting string) diag.Diagnostic {
	if topAttribute(setting) == "" || inProviderBlock(setting) {
		return d
	}
	return diag.WithPath(path.Root(topAttribute(setting)), d)
}

// describeFieldError describes an error in a setting, under the setting's Terraform name.
func describeFieldError(field *config.FieldError) string {
	name := attributeName(field.Path)
	if inProviderBlock(field.Path) {
		name += " (in the provider block)"
	}
	return name + ": " + field.Problem
}

// reportError adds an error, if there is one, and says whether it did. Each error
// in a setting points at its attribute.
func reportError(diags *diag.Diagnostics, summary string, err error) bool {
	if err == nil {
		return false
	}
	rest := err.Error()
	for _, field := range config.FieldErrors(err) {
		diags.Append(pointAt(diag.NewErrorDiagnostic(summary, withoutWrapping(describeFieldError(field))), field.Path))
		rest = withoutLines(rest, field.Error())
	}
	if rest = strings.TrimSpace(rest); rest != "" {
		diags.AddError(summary, withoutWrapping(rest))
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

// reportProviderErrors adds the errors in the provider block. They point at no
// attribute, because Terraform would print its source, with any secret written there.
func reportProviderErrors(diags *diag.Diagnostics, err error) {
	for _, field := range config.FieldErrors(err) {
		diags.AddError("Invalid provider setting", withoutWrapping(field.Error()))
	}
}

// warnIgnored names the settings that have no effect on a job.
func warnIgnored(diags *diag.Diagnostics, job config.Job) {
	for _, field := range job.Warnings() {
		diags.Append(pointAt(diag.NewWarningDiagnostic(noEffect, withoutWrapping(describeFieldError(field))), field.Path))
	}
}

// warnList adds one warning that lists the lines, if there are any.
func warnList(diags *diag.Diagnostics, summary string, lines []string) {
	if len(lines) > 0 {
		diags.AddWarning(summary, bulletList(lines))
	}
}

// warnPostponed says which checks wait for which values.
func warnPostponed(diags *diag.Diagnostics, checks string, unknown binding.Unknown) {
	diags.AddWarning("Checks postponed until apply",
		fmt.Sprintf("These values are not known yet: %v. %s during the apply, before anything is changed.", unknown, checks))
}

func bulletList(lines []string) string {
	if len(lines) == 1 {
		return withoutWrapping(lines[0])
	}
	return withoutWrapping("• " + strings.Join(config.Capped(lines, maxListed), "\n• "))
}

// withoutWrapping indents an engine text, because it may hold a command to paste.
// Terraform breaks a long line unless it starts with a space.
func withoutWrapping(text string) string {
	return "  " + strings.ReplaceAll(text, "\n", "\n  ")
}
