package binding

import (
	"maps"
	"reflect"

	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// With returns a copy of an object with the attributes that a struct has
// fields for replaced by those fields. A nil pointer is null; a nil list or map
// is empty.
func With(object tftypes.Value, model any) tftypes.Value {
	attributes, types := split(object)
	for f := range fields(reflect.ValueOf(model)) {
		attributes[f.name] = encode(f.value, types[f.name])
	}
	return tftypes.NewValue(object.Type(), attributes)
}

// WithPrior returns a copy of a planned object in which every attribute that the
// configuration leaves unset has its prior value, if it is computed, so that
// nothing that refers to one sees a change.
func WithPrior(planned, configured, prior tftypes.Value) tftypes.Value {
	attributes, _ := split(planned)
	set, _ := split(configured)
	before, _ := split(prior)
	for name, value := range attributes {
		if set[name].IsNull() {
			attributes[name] = fillUnknown(value, before[name])
		}
	}
	return tftypes.NewValue(planned.Type(), attributes)
}

// fillUnknown takes what is unknown in a value, or in the objects within it, from prior.
func fillUnknown(value, prior tftypes.Value) tftypes.Value {
	switch {
	case !value.IsKnown():
		return prior
	case !isKnownObject(value) || !isKnownObject(prior):
		return value
	}
	attributes, _ := split(value)
	before, _ := split(prior)
	for name, attribute := range attributes {
		attributes[name] = fillUnknown(attribute, before[name])
	}
	return tftypes.NewValue(value.Type(), attributes)
}

func isKnownObject(v tftypes.Value) bool {
	_, isObject := v.Type().(tftypes.Object)
	return isObject && v.IsKnown() && !v.IsNull()
}

// split returns a copy of a known object's attributes, and their types.
func split(object tftypes.Value) (map[string]tftypes.Value, map[string]tftypes.Type) {
	var attributes map[string]tftypes.Value
	objectType, ok := object.Type().(tftypes.Object)
	if !ok || object.As(&attributes) != nil {
		panic("binding: not a known object")
	}
	return maps.Clone(attributes), objectType.AttributeTypes
}

func encode(v reflect.Value, t tftypes.Type) tftypes.Value {
	if v.Kind() == reflect.Pointer && v.IsNil() {
		return tftypes.NewValue(t, nil)
	}
	return tftypes.NewValue(t, content(reflect.Indirect(v), t))
}

func content(v reflect.Value, t tftypes.Type) any {
	switch t := t.(type) {
	case tftypes.Object:
		attributes := make(map[string]tftypes.Value, len(t.AttributeTypes))
		for f := range fields(v) {
			attributes[f.name] = encode(f.value, t.AttributeTypes[f.name])
		}
		return attributes
	case tftypes.List:
		elements := make([]tftypes.Value, v.Len())
		for i := range elements {
			elements[i] = encode(v.Index(i), t.ElementType)
		}
		return elements
	case tftypes.Map:
		elements := make(map[string]tftypes.Value, v.Len())
		for key, element := range v.Seq2() {
			elements[key.String()] = encode(element, t.ElementType)
		}
		return elements
	}
	switch v.Kind() {
	case reflect.String:
		return v.String()
	case reflect.Bool:
		return v.Bool()
	default:
		return v.Int()
	}
}

// Get returns one attribute of an object.
func Get(object tftypes.Value, name string) tftypes.Value {
	attributes, _ := split(object)
	return attributes[name]
}

// Swap returns a copy of an object with one attribute replaced, and the value
// that it had. The zero value stands for null.
func Swap(object tftypes.Value, name string, value tftypes.Value) (swapped, old tftypes.Value) {
	attributes, types := split(object)
	if value.IsNull() {
		value = tftypes.NewValue(types[name], nil)
	}
	old, attributes[name] = attributes[name], value
	return tftypes.NewValue(object.Type(), attributes), old
}

// WithoutLongLists returns a planned value in which each list of more than limit elements is unknown.
func WithoutLongLists(planned tftypes.Value, limit int) tftypes.Value {
	var elements []tftypes.Value
	switch {
	case isKnownObject(planned):
		attributes, _ := split(planned)
		for name, value := range attributes {
			attributes[name] = WithoutLongLists(value, limit)
		}
		return tftypes.NewValue(planned.Type(), attributes)
	case planned.As(&elements) == nil && len(elements) > limit:
		return tftypes.NewValue(planned.Type(), tftypes.UnknownValue)
	default:
		return planned
	}
}
