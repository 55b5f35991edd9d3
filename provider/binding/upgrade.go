package binding

import (
	"context"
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
			for _, f := range objects {
				values[f.name] = upgradeObject(values[f.name], f)
			}
			resp.State.Raw = tftypes.NewValue(resp.State.Schema.Type().TerraformType(ctx), values)
		},
	}
}

// upgradeObject keeps an object's type where it can, so that what refers to the
// object sees no change. An object updated in place gets the type of a literal:
// if the plan has a part unknown, Terraform wants the configuration's type at apply.
func upgradeObject(object tftypes.Value, f field) tftypes.Value {
	switch {
	case object.IsNull():
		return tftypes.NewValue(tftypes.DynamicPseudoType, nil)
	case f.definesJob():
		return object
	}
	values, types := split(object)
	maps.DeleteFunc(values, func(_ string, v tftypes.Value) bool { return v.IsNull() })
	literal := tftypes.Object{AttributeTypes: map[string]tftypes.Type{}}
	for key := range values {
		literal.AttributeTypes[key] = types[key]
	}
	return tftypes.NewValue(literal, values)
}
