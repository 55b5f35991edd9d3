// Package binding derives Terraform schemas and values from tagged Go structs,
// so that a setting's name, description and default are written only once.
//
// It reads the tags that package config documents, and `tf:"required"` or
// `tf:"computed"` on an input that is more than optional. A null attribute
// leaves its field as it was, so a struct filled with defaults keeps them. Maps
// hold strings; lists hold strings or, in outputs, structs.
//
// A struct among the inputs is a dynamic attribute, because Terraform silently
// drops a misspelt key when it converts a value to an object type. This package
// therefore checks, converts and documents the keys of such an object itself.
package binding

import (
	"encoding"
	"iter"
	"reflect"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// field is one attribute of a struct.
type field struct {
	name  string
	tag   reflect.StructTag
	value reflect.Value
}

func (f field) isRequired() bool { return f.tag.Get("tf") == "required" }

func (f field) definesJob() bool { return f.tag.Get("job") == "defines" }

// fields yields the attributes of a struct and of its embedded structs. Their Go names must differ.
func fields(v reflect.Value) iter.Seq[field] {
	return func(yield func(field) bool) {
		for _, info := range config.Settings(v.Type()) {
			if !yield(field{name: config.Key(info), tag: info.Tag, value: v.FieldByIndex(info.Index)}) {
				return
			}
		}
	}
}

// isText reports whether users write values of type t as strings.
func isText(t reflect.Type) bool {
	return t.Kind() == reflect.String || reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// isObject reports whether users write values of type t as { key = value }.
func isObject(t reflect.Type) bool { return t.Kind() == reflect.Struct && !isText(t) }

// pointee returns what v points to, or a zero value in place of nil.
func pointee(v reflect.Value) reflect.Value {
	if v.Kind() == reflect.Pointer && v.IsNil() {
		return reflect.Zero(v.Type().Elem())
	}
	return reflect.Indirect(v)
}

// Defining returns a fingerprint of each attribute that defines the job. Two
// ways to write one job, such as a default spelt out, have the same fingerprints.
func Defining(model any) map[string]string {
	fingerprints := map[string]string{}
	for f := range fields(reflect.ValueOf(model)) {
		if f.definesJob() {
			// The value is wrapped in a struct, so that the order of a list of names is ignored.
			alone := reflect.New(reflect.StructOf([]reflect.StructField{{Name: "Value", Type: f.value.Type()}})).Elem()
			alone.Field(0).Set(f.value)
			fingerprints[f.name] = config.Fingerprint(alone.Interface())
		}
	}
	return fingerprints
}
