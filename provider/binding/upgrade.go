package binding

import (
	"context"
	"encoding/json"
	"maps"
	"reflect"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// UpgradeTypedObjects returns the upgrader of a state that was written when the
// objects among a resource's inputs had fixed types.
func UpgradeTypedObjects(attributes Attributes, inputs any) resource.StateUpgrader {
	var objects []field
	typed := maps.Clone(attributes)
	for f := range fields(reflect.ValueOf(inputs)) {
		if _, ok := attributes[f.name].(schema.DynamicAttribute); ok {
			objects = append(objects, f)
			typed[f.name] = builder{computed: true}.attribute(f, f.name)
		}
	}
	return resource.StateUpgrader{
		PriorSchema: &schema.Schema{Attributes: typed},
		StateUpgrader: func(ctx context.Context, req resource.UpgradeStateRequest, resp *resource.UpgradeStateResponse) {
			values, _ := split(req.State.Raw)
			var stored map[string]any
			if err := json.Unmarshal(req.RawState.JSON, &stored); err != nil {
				resp.Diagnostics.AddError("Cannot read the resource's state", err.Error())
				return
			}
			for _, f := range objects {
				keys, _ := stored[f.name].(map[string]any)
				values[f.name] = upgradeObject(values[f.name], f, keys)
			}
			resp.State.Raw = tftypes.NewValue(resp.State.Schema.Type().TerraformType(ctx), values)
		},
	}
}

// upgradeObject keeps the type that an object was stored with where it can, without the keys of
// later releases, so that what refers to the object sees no change. An object updated in place gets the
// type of a literal: if the plan has a part unknown, Terraform wants the configuration's type at apply.
func upgradeObject(object tftypes.Value, f field, stored map[string]any) tftypes.Value {
	if object.IsNull() {
		return tftypes.NewValue(tftypes.DynamicPseudoType, nil)
	}
	values, types := split(object)
	maps.DeleteFunc(values, func(key string, v tftypes.Value) bool {
		_, wasStored := stored[key]
		return !wasStored || v.IsNull() && !f.definesJob()
	})
	upgraded := tftypes.Object{AttributeTypes: map[string]tftypes.Type{}}
	for key := range values {
		upgraded.AttributeTypes[key] = types[key]
	}
	return tftypes.NewValue(upgraded, values)
}
