package binding

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// Decode sets the fields of the struct that model points to from an object's
// attributes, skipping those that are null or unknown. A key in a nested object
// that its struct lacks is an error. Errors are [*config.FieldError].
func Decode(object tftypes.Value, model any) (Unknown, error) {
	return DecodeWithFallback(object, model, nil)
}

// DecodeWithFallback is [Decode], but takes the text for a null attribute from
// fallback, where that is not empty. An unknown attribute is not null.
func DecodeWithFallback(object tftypes.Value, model any, fallback func(path string) string) (Unknown, error) {
	d := decoder{fallback: fallback}
	var attributes map[string]tftypes.Value
	if !object.IsNull() {
		attributes, _ = split(object)
	}
	d.fields(attributes, reflect.ValueOf(model).Elem(), "")
	return d.unknown, errors.Join(d.problems...)
}

type decoder struct {
	fallback func(path string) string
	unknown  Unknown
	problems []error
}

func (d *decoder) fields(attributes map[string]tftypes.Value, into reflect.Value, prefix string) {
	for f := range fields(into) {
		d.attribute(attributes[f.name], f.value, prefix+f.name)
	}
}

func (d *decoder) attribute(v tftypes.Value, into reflect.Value, path string) {
	switch {
	case isObject(into.Type()) && v.IsKnown():
		d.object(v, into, path)
	case !v.IsFullyKnown():
		d.unknown = append(d.unknown, path)
	case !v.IsNull():
		d.check(path, assign(v, into))
	case d.fallback != nil:
		if text := d.fallback(path); text != "" {
			d.check(path, config.SetFromVariable(into, text))
		}
	}
}

// object makes the checks that Terraform leaves to the owner of a dynamic attribute.
func (d *decoder) object(v tftypes.Value, into reflect.Value, path string) {
	var attributes map[string]tftypes.Value
	if !v.IsNull() {
		if v.As(&attributes) != nil {
			d.check(path, errors.New("must be an object. Write it as { key = value }"))
			return
		}
		d.checkKeys(attributes, into, path)
	}
	d.fields(attributes, into, path+".")
}

func (d *decoder) checkKeys(attributes map[string]tftypes.Value, model reflect.Value, path string) {
	keys := config.Keys(model.Type())
	for f := range fields(model) {
		if f.isRequired() && attributes[f.name].IsNull() {
			d.check(path, fmt.Errorf("lacks the key %q, which is required. Add it", f.name))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(attributes)) {
		if !slices.Contains(keys, key) {
			d.check(path, fmt.Errorf("has the unknown key %q; %s", key, config.SuggestKey(key, keys)))
		}
	}
}

func (d *decoder) check(path string, err error) {
	if err != nil {
		d.problems = append(d.problems, &config.FieldError{Path: path, Problem: err.Error()})
	}
}
