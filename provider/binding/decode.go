package binding

import (
	"encoding"
	"errors"
	"maps"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// Decode sets the fields of the struct that model points to from an object's
// attributes, skipping those that are null or unknown. Its errors are
// [*config.FieldError].
func Decode(object tftypes.Value, model any) (Unknown, error) {
	return DecodeWithFallback(object, model, nil)
}

// DecodeWithFallback is [Decode], but takes the text for a null attribute from
// fallback, where that is not empty. An unknown attribute is not null.
func DecodeWithFallback(object tftypes.Value, model any, fallback func(path string) string) (Unknown, error) {
	d := decoder{fallback: fallback}
	d.object(object, reflect.ValueOf(model).Elem(), "")
	return d.unknown, errors.Join(d.problems...)
}

// EmptyObjects returns the dotted paths of the nested objects that are present
// but set nothing.
func EmptyObjects(object tftypes.Value) (paths []string) {
	attributes, _ := split(object)
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		v := attributes[name]
		if !v.Type().Is(tftypes.Object{}) || v.IsNull() || !v.IsKnown() {
			continue
		}
		inner, _ := split(v)
		if maps.DeleteFunc(inner, func(_ string, v tftypes.Value) bool { return v.IsNull() }); len(inner) == 0 {
			paths = append(paths, name)
		}
		for _, path := range EmptyObjects(v) {
			paths = append(paths, name+"."+path)
		}
	}
	return paths
}

type decoder struct {
	fallback func(path string) string
	unknown  Unknown
	problems []error
}

func (d *decoder) object(object tftypes.Value, into reflect.Value, prefix string) {
	var attributes map[string]tftypes.Value
	if !object.IsNull() {
		d.check(prefix, object.As(&attributes))
	}
	for f := range fields(into) {
		d.attribute(attributes[f.name], f.value, prefix+f.name)
	}
}

func (d *decoder) attribute(v tftypes.Value, into reflect.Value, path string) {
	switch {
	case into.Kind() == reflect.Struct && v.IsKnown():
		d.object(v, into, path+".")
	case !v.IsFullyKnown():
		d.unknown = append(d.unknown, path)
	case !v.IsNull():
		d.check(path, assign(v, into))
	case d.fallback != nil:
		if text := d.fallback(path); text != "" {
			d.check(path, assignText(text, into))
		}
	}
}

func (d *decoder) check(path string, err error) {
	if err != nil {
		d.problems = append(d.problems, &config.FieldError{Path: path, Problem: err.Error()})
	}
}

func assign(v tftypes.Value, into reflect.Value) error {
	switch {
	case v.IsNull():
		return errors.New("has a null element; remove it")
	case v.Type().Is(tftypes.String):
		var text string
		if err := v.As(&text); err != nil {
			return err
		}
		return assignText(text, into)
	}
	switch into = allocate(into); into.Kind() {
	case reflect.Bool:
		return v.As(into.Addr().Interface())
	case reflect.Slice:
		return assignList(v, into)
	case reflect.Map:
		return assignMap(v, into)
	default:
		var number big.Float
		err := v.As(&number)
		whole, _ := number.Int64() // The schema admits nothing else.
		into.SetInt(whole)
		return err
	}
}

func assignList(v tftypes.Value, into reflect.Value) error {
	var elements []tftypes.Value
	if err := v.As(&elements); err != nil {
		return err
	}
	into.Set(reflect.MakeSlice(into.Type(), len(elements), len(elements)))
	for i, element := range elements {
		if err := assign(element, into.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func assignMap(v tftypes.Value, into reflect.Value) error {
	var elements map[string]tftypes.Value
	if err := v.As(&elements); err != nil {
		return err
	}
	into.Set(reflect.MakeMap(into.Type()))
	for key, element := range elements {
		value := reflect.New(into.Type().Elem()).Elem()
		if err := assign(element, value); err != nil {
			return err
		}
		into.SetMapIndex(reflect.ValueOf(key), value)
	}
	return nil
}

// assignText parses a string attribute, or the fallback for one of any type.
func assignText(text string, into reflect.Value) error {
	into = allocate(into)
	if parser, ok := into.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return parser.UnmarshalText([]byte(text))
	}
	switch into.Kind() {
	case reflect.String:
		into.SetString(text)
	case reflect.Slice:
		into.Set(reflect.ValueOf(strings.Fields(strings.ReplaceAll(text, ",", " "))))
	case reflect.Bool:
		truth, err := strconv.ParseBool(strings.TrimSpace(text))
		if err != nil {
			return errors.New("has an environment variable that is not true or false")
		}
		into.SetBool(truth)
	default:
		whole, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
		if err != nil {
			return errors.New("has an environment variable that is not a whole number")
		}
		into.SetInt(whole)
	}
	return nil
}

// allocate makes a pointer point to a new value, and returns that value.
func allocate(v reflect.Value) reflect.Value {
	if v.Kind() != reflect.Pointer {
		return v
	}
	v.Set(reflect.New(v.Type().Elem()))
	return v.Elem()
}
