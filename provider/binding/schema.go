package binding

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// Attribute is an attribute of any kind of schema.
type Attribute = schema.Attribute

// Attributes are a schema's attributes by name.
type Attributes = map[string]schema.Attribute

// Note returns a sentence to add to the description of the input at a dotted
// path, or "".
type Note func(path string, defines, nested bool) string

// Schema returns the attributes of two structs: inputs, whose values are the
// defaults, and outputs, which are computed. An output with an input's name
// leaves it an input.
func Schema(inputs, outputs any, note Note) Attributes {
	attributes := builder{computed: true}.attributes(reflect.ValueOf(outputs), "")
	maps.Copy(attributes, builder{note: note}.attributes(reflect.ValueOf(inputs), ""))
	return attributes
}

// As converts attributes for the schema of a provider, data source or action.
// The framework gives each its own name for one and the same interface.
func As[Attribute any](attributes Attributes) map[string]Attribute {
	converted := make(map[string]Attribute, len(attributes))
	for name, attribute := range attributes {
		converted[name] = attribute.(Attribute)
	}
	return converted
}

type builder struct {
	computed bool
	note     Note
}

func (b builder) attributes(v reflect.Value, prefix string) Attributes {
	attributes := Attributes{}
	for f := range fields(v) {
		attributes[f.name] = b.attribute(f, prefix+f.name)
	}
	return attributes
}

func (b builder) attribute(f field, path string) schema.Attribute {
	v := pointee(f.value)
	doc := b.describe(f, path)
	required := f.isRequired()
	optional := !b.computed && !required
	computed := b.computed || f.tag.Get("tf") == "computed"

	switch t := v.Type(); {
	case isText(t):
		secret := t == reflect.TypeFor[config.Secret]()
		return schema.StringAttribute{Description: doc, Required: required, Optional: optional, Computed: computed, Sensitive: secret}
	case t.Kind() == reflect.Bool:
		return schema.BoolAttribute{Description: doc, Required: required, Optional: optional, Computed: computed}
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Struct:
		// Terraform compares nested attributes by index. A plain list it diffs in
		// quadratic time, at every plan, even if nothing has changed.
		element := schema.NestedAttributeObject{Attributes: b.attributes(reflect.Zero(t.Elem()), path+".")}
		return schema.ListNestedAttribute{Description: doc, Required: required, Optional: optional, Computed: computed, NestedObject: element}
	case t.Kind() == reflect.Slice:
		return schema.ListAttribute{Description: doc, Required: required, Optional: optional, Computed: computed, ElementType: types.StringType}
	case isNestedMap(t):
		// A map would have one type for all its values, and would turn numbers into strings.
		return schema.DynamicAttribute{Description: doc, Required: required, Optional: optional}
	case t.Kind() == reflect.Map:
		return schema.MapAttribute{Description: doc, Required: required, Optional: optional, Computed: computed, ElementType: types.StringType}
	case t.Kind() == reflect.Struct && !b.computed:
		doc += " An object with these keys:" + b.describeKeys(v, path+".", "  ")
		return schema.DynamicAttribute{Description: doc, Required: required, Optional: optional}
	case t.Kind() == reflect.Struct:
		return schema.SingleNestedAttribute{Description: doc, Required: required, Optional: optional, Computed: computed, Attributes: b.attributes(v, path+".")}
	default:
		return schema.Int64Attribute{Description: doc, Required: required, Optional: optional, Computed: computed}
	}
}

func (b builder) describe(f field, path string) string {
	sentences := []string{f.tag.Get("doc")}
	nested := pointee(f.value).Kind() == reflect.Struct
	if !nested && !f.value.IsZero() {
		sentences = append(sentences, fmt.Sprintf("Defaults to `%v`.", f.value))
	}
	if b.note != nil {
		sentences = append(sentences, b.note(path, f.definesJob(), nested))
	}
	return strings.TrimSpace(strings.Join(sentences, " "))
}

// describeKeys lists an object's keys as the reference lists attributes. The
// description of a dynamic attribute is all that the schema can say of it.
func (b builder) describeKeys(object reflect.Value, prefix, indent string) string {
	var list strings.Builder
	byName := func(a, b field) int { return strings.Compare(a.name, b.name) }
	for _, f := range slices.SortedFunc(fields(object), byName) {
		v := pointee(f.value)
		traits, _ := describeType(v.Type())
		if f.isRequired() {
			traits += ", Required"
		}
		fmt.Fprintf(&list, "\n%s- `%s` (%s) %s", indent, f.name, traits, b.describe(f, prefix+f.name))
		if isObject(v.Type()) {
			list.WriteString(b.describeKeys(v, prefix+f.name+".", indent+"  "))
		}
	}
	return list.String()
}

// describeType names a type as the reference does, and as an error does.
func describeType(t reflect.Type) (inReference, inError string) {
	switch {
	case t == reflect.TypeFor[config.Secret]():
		return "String, Sensitive", "a string"
	case isText(t):
		return "String", "a string"
	case isObject(t):
		return "Object", "an object"
	case t.Kind() == reflect.Bool:
		return "Boolean", "true or false"
	case t.Kind() == reflect.Slice:
		return "List of String", `a list of strings, such as ["a", "b"]`
	case isNestedMap(t):
		return "Object", `an object of objects that hold strings, numbers, booleans or null, such as { a = { b = 1 } }`
	case t.Kind() == reflect.Map:
		return "Map of String", `a map of strings, such as { a = "b" }`
	default:
		return "Number", "a whole number"
	}
}

func isNestedMap(t reflect.Type) bool {
	return t.Kind() == reflect.Map && t.Elem().Kind() == reflect.Map
}
