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

var providerSections = []string{
	sourceSection, targetSection, storageSection, encryptionSection, checkpointsSection, executorSection,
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
		var before, after string
		before, after, rest = cutLine(rest, field.Error())
		diags.Append(pointAt(diag.NewErrorDiagnostic(summary, engineText(before+describeFieldError(field)+after)), field.Path))
	}
	if rest = strings.TrimSpace(rest); rest != "" {
		diags.AddError(summary, engineText(rest))
	}
	return true
}

// cutLine takes the line that has part out of text, and returns what surrounds part on that line.
func cutLine(text, part string) (before, after, rest string) {
	head, tail, found := strings.Cut(text, part)
	if !found {
		return "", "", text
	}
	start := strings.LastIndex(head, "\n") + 1
	after, tail, _ = strings.Cut(tail, "\n")
	return head[start:], after, head[:start] + tail
}

// reportProviderErrors adds the errors in the provider block. They point at no
// attribute, because Terraform would print its source, with any secret written there.
func reportProviderErrors(diags *diag.Diagnostics, err error) {
	for _, field := range config.FieldErrors(err) {
		diags.AddError("Invalid provider setting", engineText(field.Error()))
	}
}

// warnIgnored names the settings that have no effect on a job.
func warnIgnored(diags *diag.Diagnostics, job config.Job) {
	for _, field := range job.Warnings() {
		diags.Append(pointAt(diag.NewWarningDiagnostic(noEffect, engineText(describeFieldError(field))), field.Path))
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
		return engineText(lines[0])
	}
	return engineText("• " + strings.Join(config.Capped(lines, maxListed), "\n• "))
}

// engineText prepares an engine text for a diagnostic. It is indented because it may hold
// a command to paste, and Terraform breaks a long line unless it starts with a space.
func engineText(text string) string {
	return "  " + strings.ReplaceAll(inHCL(text), "\n", "\n  ")
}
