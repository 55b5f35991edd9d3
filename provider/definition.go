package provider

import (
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/provider/binding"
)

// definition has a fingerprint of each known part of the arguments that define a job.
type definition map[string]string

// mayBe reports whether the two could turn out to be one, once all is known.
func (d definition) mayBe(other definition) bool {
	for part, fingerprint := range d {
		if theirs, known := other[part]; known && theirs != fingerprint {
			return false
		}
	}
	return true
}

func (m model[In, Out]) define(configured tftypes.Value, diags *diag.Diagnostics) definition {
	in, unknown := m.decode(configured, diags)
	d := definition{}
	for name, fingerprint := range binding.Defining(in) {
		if !unknown.Touches(name) {
			d[name] = fingerprint
		}
		d.addEntries(name, binding.Get(configured, name))
	}
	return d
}

// addEntries lets one label tell two jobs apart, although another label is unknown.
func (d definition) addEntries(name string, argument tftypes.Value) {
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
