package provider

import (
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/provider/binding"
)

// jobFingerprints has a fingerprint of each known part of the arguments that define a job.
type jobFingerprints map[string]string

// mayEqual reports whether both could be the same job, once every value is known.
func (d jobFingerprints) mayEqual(other jobFingerprints) bool {
	for part, fingerprint := range d {
		if otherFingerprint, known := other[part]; known && otherFingerprint != fingerprint {
			return false
		}
	}
	return true
}

func (m model[In, Out]) fingerprints(configured tftypes.Value, diags *diag.Diagnostics) jobFingerprints {
	in, unknown := m.decode(configured, diags)
	d := jobFingerprints{}
	for name, fingerprint := range binding.Defining(in) {
		if !unknown.Touches(name) {
			d[name] = fingerprint
		}
		d.addEntries(name, binding.Get(configured, name))
	}
	return d
}

// addEntries lets one label tell two jobs apart, although another label is unknown.
func (d jobFingerprints) addEntries(name string, argument tftypes.Value) {
	var entries map[string]tftypes.Value
	if !argument.Type().Is(tftypes.Map{}) || argument.As(&entries) != nil {
		return
	}
	d[name+" keys"] = config.Fingerprint(slices.Sorted(maps.Keys(entries)))
	for key, entry := range entries {
		if text := ""; entry.As(&text) == nil {
			d[name+"."+key] = config.Fingerprint(text)
		}
	}
}
