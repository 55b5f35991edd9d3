package definitions

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"unicode"
)

// shape is a JSON type, named as an error message names it.
type shape string

const (
	aString  shape = "a string"
	aBoolean shape = "true or false"
	aNumber  shape = "a number"
	anObject shape = "an object"
	aList    shape = "a list"
	anything shape = "any value"
)

func shapeOf(value any) shape {
	switch value.(type) {
	case string:
		return aString
	case bool:
		return aBoolean
	case json.Number:
		return aNumber
	case []any:
		return aList
	case Table, map[string]any:
		return anObject
	}
	return anything
}

type field struct {
	name  string
	shape shape
	// fallback stands in for an absent field. Without one, the field is required.
	fallback any
}

type schema struct {
	section   string
	nameField string
	// scoped objects are in a vhost.
	scoped bool
	// fields are those, besides the name and vhost, that the broker acts on.
	fields []field
}

var (
	argumentsField  = field{"arguments", anObject, Table{}}
	durableField    = field{"durable", aBoolean, true}
	autoDeleteField = field{"auto_delete", aBoolean, false}
	writeField      = field{"write", aString, nil}
	readField       = field{"read", aString, nil}
	valueField      = field{"value", anything, nil}
	policyFields    = []field{
		{"pattern", aString, nil},
		{"apply-to", aString, "all"},
		{"priority", aNumber, json.Number("0")},
		{"definition", anObject, nil},
	}

	schemas = map[Kind]schema{
		KindVhost:           {"vhosts", "name", false, []field{{"metadata", anObject, Table{}}}},
		KindUser:            {"users", "name", false, []field{{"tags", aList, []any{}}, {"limits", anObject, Table{}}}},
		KindPermission:      {"permissions", "user", true, []field{{"configure", aString, nil}, writeField, readField}},
		KindTopicPermission: {"topic_permissions", "user", true, []field{{"exchange", aString, nil}, writeField, readField}},
		KindGlobalParameter: {"global_parameters", "name", false, []field{valueField}},
		KindPolicy:          {"policies", "name", true, policyFields},
		KindOperatorPolicy:  {"parameters", "name", true, policyFields},
		KindParameter:       {"parameters", "name", true, []field{{"component", aString, nil}, valueField}},
		KindQueue:           {"queues", "name", true, []field{durableField, autoDeleteField, argumentsField}},
		KindExchange: {"exchanges", "name", true, []field{
			{"type", aString, nil}, durableField, autoDeleteField, {"internal", aBoolean, false}, argumentsField,
		}},
		KindBinding: {"bindings", "source", true, []field{
			{"destination", aString, nil}, {"destination_type", aString, nil}, {"routing_key", aString, ""}, argumentsField,
		}},
	}
)

// normalise brings the spellings that brokers and people use to one form.
func normalise(o Object) Object {
	if o.Component() == componentOperatorPolicy {
		o = Object{KindOperatorPolicy, o.Fields.Table("value").With("name", o.Fields["name"]).With("vhost", o.Fields["vhost"])}
	}
	f := o.Fields.Clone()
	switch o.Kind {
	case KindPermission:
		respell(f, "conf", "configure")
	case KindPolicy, KindOperatorPolicy:
		respell(f, "apply_to", "apply-to")
	case KindUser:
		splitTags(f)
		// An import takes null for a password that is there, and wrong.
		dropNulls(f)
		// Erlang has one form for an empty list and empty text.
		if list, ok := f["password_hash"].([]any); ok && len(list) == 0 {
			f["password_hash"] = ""
		}
	case KindVhost:
		gatherMetadata(f)
	}
	for _, want := range schemas[o.Kind].fields {
		// Erlang has one form for an empty list and an empty object.
		if list, ok := f[want.name].([]any); ok && len(list) == 0 && want.shape == anObject {
			f[want.name] = Table{}
		}
		// RabbitMQ 3 stores and exports this for a flag that an import left out.
		isUndefined := want.shape == aBoolean && f[want.name] == "undefined"
		if (isUndefined || !f.Has(want.name)) && want.fallback != nil {
			f[want.name] = want.fallback
		}
	}
	return Object{o.Kind, f}
}

func respell(f Table, from, to string) {
	if f.Has(from) && !f.Has(to) {
		f[to] = f[from]
		delete(f, from)
	}
}

func dropNulls(f Table) { maps.DeleteFunc(f, func(_ string, value any) bool { return value == nil }) }

func splitTags(f Table) {
	if text, ok := f["tags"].(string); ok {
		tags := []any{}
		for tag := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
			tags = append(tags, tag)
		}
		f["tags"] = tags
	}
}

// gatherMetadata moves a vhost's settings to "metadata", the only place where
// an import reads the default queue type.
func gatherMetadata(f Table) {
	metadata := f.Table("metadata").Clone()
	for _, key := range []string{"description", "tags", "default_queue_type"} {
		if f.Has(key) {
			metadata[key] = f[key]
		}
		delete(f, key)
	}
	// Some versions export this for "none"; imported, it breaks every declaration.
	if metadata.Text("default_queue_type") == "undefined" {
		delete(metadata, "default_queue_type")
	}
	dropNulls(metadata)
	splitTags(metadata)
	f["metadata"] = metadata
}

// faults lists what is wrong with a normalised object. It quotes no value.
func (o Object) faults() []string {
	s := schemas[o.Kind]
	wanted := append([]field{{name: s.nameField, shape: aString}}, s.fields...)
	if o.Fields.Has("vhost") {
		wanted = append(wanted, field{name: "vhost", shape: aString})
	}
	var faults []string
	for _, want := range wanted {
		switch value, present := o.Fields[want.name]; {
		case !present, value == nil && want.shape != anything:
			faults = append(faults, fmt.Sprintf("has no %q. Add that field", want.name))
		case want.shape != anything && shapeOf(value) != want.shape:
			faults = append(faults, fmt.Sprintf("has %s as its %q. Make that field %s", shapeOf(value), want.name, want.shape))
		}
	}
	// The default exchange has no name, and some exports list it.
	if o.Fields[s.nameField] == "" && o.Kind != KindExchange && o.Kind != KindBinding {
		faults = append(faults, fmt.Sprintf("has an empty %q. Give it a value", s.nameField))
	}
	if to := Kind(o.Fields.Text("destination_type")); o.Kind == KindBinding && len(faults) == 0 &&
		to != KindQueue && to != KindExchange {
		faults = append(faults, `has an unknown "destination_type". Set it to "queue" or "exchange"`)
	}
	if o.HasTypedArguments() {
		if _, err := o.TypedArguments(); err != nil {
			faults = append(faults, fmt.Sprintf("has %q that do not fit its arguments. Export the binding again, or remove that field", argumentTypesField))
		}
	}
	return faults
}
