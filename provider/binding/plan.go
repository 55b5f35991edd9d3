package binding

import (
	"context"
	"reflect"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// PlanObjectsByMeaning makes a resource plan no change to an object among its
// inputs while the object means what the state has. Terraform alone would see a
// change in its type: a tuple for a list, or a null key for an absent one.
func PlanObjectsByMeaning(attributes Attributes, inputs any) {
	for f := range fields(reflect.ValueOf(inputs)) {
		if attribute, ok := attributes[f.name].(schema.DynamicAttribute); ok {
			// Terraform lets only a computed attribute keep a null of another type.
			attribute.Computed = attribute.Optional
			attribute.PlanModifiers = []planmodifier.Dynamic{sameMeaning{defaults: f.value}}
			attributes[f.name] = attribute
		}
	}
}

type sameMeaning struct {
	defaults reflect.Value
}

func (sameMeaning) Description(context.Context) string {
	return "Keeps the prior value if the configured one means the same."
}

func (m sameMeaning) MarkdownDescription(ctx context.Context) string { return m.Description(ctx) }

func (m sameMeaning) PlanModifyDynamic(ctx context.Context, req planmodifier.DynamicRequest, resp *planmodifier.DynamicResponse) {
	resp.PlanValue = req.ConfigValue
	if req.State.Raw.IsNull() {
		return
	}
	configured, known := m.meaning(ctx, req.ConfigValue)
	prior, readable := m.meaning(ctx, req.StateValue)
	if known && readable && reflect.DeepEqual(configured, prior) {
		resp.PlanValue = req.StateValue
	}
}

// meaning returns an object's struct, or nil for null, unless a part is unknown or invalid.
func (m sameMeaning) meaning(ctx context.Context, object types.Dynamic) (_ any, ok bool) {
	v, err := object.ToTerraformValue(ctx)
	if err != nil || v.IsNull() {
		return nil, err == nil
	}
	model := reflect.New(m.defaults.Type()).Elem()
	model.Set(m.defaults)
	var d decoder
	d.attribute(v, model, "")
	return model.Interface(), len(d.unknown)+len(d.problems) == 0
}
