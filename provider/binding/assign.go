package binding

import (
	"encoding"
	"encoding/json"
	"errors"
	"math/big"
	"reflect"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// typeError names the type that a value should have had. It never holds the
// value, which may be a secret.
type typeError string

func (t typeError) Error() string { return "must be " + string(t) }

// assign sets a field from a known value, and converts as Terraform would for
// an attribute of the field's type.
func assign(v tftypes.Value, into reflect.Value) error {
	if raw, keepsType := into.Addr().Interface().(*json.RawMessage); keepsType {
		return assignJSON(v, raw)
	}
	if v.IsNull() {
		return errors.New("has a null element. Remove that element")
	}
	switch into = allocate(into); {
	case into.Kind() == reflect.Slice && !isText(into.Type()):
		return assignList(v, into)
	case into.Kind() == reflect.Map:
		return assignMap(v, into)
	}
	text, ok := primitiveText(v)
	if !ok {
		return expected(into.Type())
	}
	return assignText(text, into)
}

func primitiveText(v tftypes.Value) (text string, ok bool) {
	var boolean bool
	var number big.Float
	switch {
	case v.As(&text) == nil:
		return text, true
	case v.As(&boolean) == nil:
		return strconv.FormatBool(boolean), true
	case v.As(&number) == nil:
		return number.Text('f', -1), true
	default:
		return "", false
	}
}

// assignJSON takes null or a primitive, and converts neither.
func assignJSON(v tftypes.Value, into *json.RawMessage) (err error) {
	switch text, ok := primitiveText(v); {
	case v.IsNull():
		*into = json.RawMessage("null")
	case !ok:
		err = typeError("a string, a number, a boolean or null")
	case v.Type().Is(tftypes.String):
		*into, err = json.Marshal(text)
	default:
		*into = json.RawMessage(text)
	}
	return err
}

func assignList(v tftypes.Value, into reflect.Value) error {
	var elements []tftypes.Value
	if v.As(&elements) != nil {
		return expected(into.Type())
	}
	into.Set(reflect.MakeSlice(into.Type(), len(elements), len(elements)))
	for i, element := range elements {
		if err := assign(element, into.Index(i)); err != nil {
			return collectionError(err, into.Type())
		}
	}
	return nil
}

func assignMap(v tftypes.Value, into reflect.Value) error {
	var elements map[string]tftypes.Value
	if v.As(&elements) != nil {
		return expected(into.Type())
	}
	into.Set(reflect.MakeMap(into.Type()))
	for key, element := range elements {
		value := reflect.New(into.Type().Elem()).Elem()
		if err := assign(element, value); err != nil {
			return collectionError(err, into.Type())
		}
		into.SetMapIndex(reflect.ValueOf(key), value)
	}
	return nil
}

// collectionError reports an element's wrong type as the collection's, because errors name the attribute.
func collectionError(err error, collection reflect.Type) error {
	if _, ok := errors.AsType[typeError](err); ok {
		return expected(collection)
	}
	return err
}

func assignText(text string, into reflect.Value) error {
	if parser, ok := into.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return parser.UnmarshalText([]byte(text))
	}
	switch into.Kind() {
	case reflect.String:
		into.SetString(text)
	case reflect.Bool:
		boolean, err := strconv.ParseBool(strings.TrimSpace(text))
		if err != nil {
			return expected(into.Type())
		}
		into.SetBool(boolean)
	default:
		number, ok := new(big.Float).SetString(strings.TrimSpace(text))
		if !ok || !into.CanInt() {
			return expected(into.Type())
		}
		whole, accuracy := number.Int64()
		if accuracy != big.Exact {
			return expected(into.Type())
		}
		into.SetInt(whole)
	}
	return nil
}

func expected(t reflect.Type) typeError {
	_, inError := describeType(t)
	return typeError(inError)
}

// allocate makes a pointer point to a new value, and returns that value.
func allocate(v reflect.Value) reflect.Value {
	if v.Kind() != reflect.Pointer {
		return v
	}
	v.Set(reflect.New(v.Type().Elem()))
	return v.Elem()
}
