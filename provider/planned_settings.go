package provider

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform-provider-rabbitmqbackup/provider/binding"
)

// A saved plan does not hold the environment, which may name another broker or
// other storage at apply. Terraform plans again before Create, and stops if a
// planned value has changed. It does not plan again before Delete, so Delete checks.

// plannedBroker ties a new resource to the broker of its plan, by each address of that broker.
type plannedBroker struct {
	Address       string `json:"planned_broker"         doc:"The host and port of the broker that the plan was made for. A saved plan cannot be applied to another broker."`
	ManagementURL string `json:"planned_management_url" doc:"That broker's management_url, if set. A saved plan cannot be applied with another URL."`
	StreamPort    string `json:"planned_stream_port"    doc:"That broker's stream_port, if set. A saved plan cannot be applied with another port."`
}

// plannedStorage ties a new resource to the storage of its plan.
type plannedStorage struct {
	Location string `json:"planned_storage" doc:"The storage that the plan was made for. A saved plan cannot be applied to other storage."`
}

// A plannedSetting is a computed attribute that repeats a part of the provider block.
type plannedSetting struct {
	attribute, setting string
	// value is empty if the setting is not set.
	value string
	known bool
}

// plannedSettings returns the settings of the storage and of one broker, as far as a
// resource has attributes for them.
func (c *client) plannedSettings(section string, attributes binding.Attributes) []plannedSetting {
	broker, address, streamPort := c.broker(section), c.address(section), ""
	if broker.StreamPort != 0 {
		streamPort = strconv.Itoa(broker.StreamPort)
	}
	return slices.DeleteFunc([]plannedSetting{
		{"planned_broker", section, address, address != ""},
		{"planned_management_url", section + ".management_url", baseURL(broker.ManagementURL), c.knows(section, "management_url")},
		{"planned_stream_port", section + ".stream_port", streamPort, c.knows(section, "stream_port")},
		{"planned_storage", storageSection, storageLocation(c.settings.Storage), c.knows(storageSection, locationKeys...)},
	}, func(p plannedSetting) bool { return attributes[p.attribute] == nil })
}

// planSettings puts the known values in a plan, and returns them by attribute.
func planSettings(settings []plannedSetting, plan *tftypes.Value) map[string]string {
	planned := map[string]string{}
	for _, p := range settings {
		if !p.known {
			continue
		}
		var value tftypes.Value
		if p.value != "" {
			value = tftypes.NewValue(tftypes.String, p.value)
		}
		*plan, _ = binding.Swap(*plan, p.attribute, value)
		planned[p.attribute] = p.value
	}
	return planned
}

// checkPlannedSettings adds an error for each setting that has changed since the plan.
func checkPlannedSettings(settings []plannedSetting, planned map[string]string, resourceName string, diags *diag.Diagnostics) {
	for _, p := range settings {
		if was, found := planned[p.attribute]; found && was != p.value {
			diags.AddError("The plan is for another "+p.setting, fmt.Sprintf(
				"The plan was made for %s, but %s is now %s. This %s was not changed. Set the environment as it was for the plan, or plan again.",
				cmp.Or(was, "none"), p.setting, cmp.Or(p.value, "not set"), resourceName))
		}
	}
}
