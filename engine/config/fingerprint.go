package config

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Fingerprint identifies a job by its parts, as "sha256:" and a hex digest.
//
// Of a struct with `job:"defines"` fields, only those count. Fields that are
// zero or empty do not, so a new setting leaves old fingerprints valid; nor does
// the order of a field that lists names. Parts must marshal to JSON.
func Fingerprint(parts ...any) string {
	values := make([]any, len(parts))
	for i, part := range parts {
		values[i] = canonical(reflect.ValueOf(part))
	}
	text, err := json.Marshal(values)
	if err != nil {
		panic(fmt.Sprintf("fingerprint: %v", err))
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(text))
}

// BackupFingerprint identifies what a backup job captures.
func (j Job) BackupFingerprint() string {
	return Fingerprint(j.Source, j.Backup, j.Labels, j.Triggers)
}

// canonical returns nil for a value that does not count.
func canonical(v reflect.Value) any {
	if !v.IsValid() || v.IsZero() {
		return nil
	}
	switch v.Kind() {
	case reflect.Pointer:
		if v.Elem().Kind() == reflect.Struct {
			return canonical(v.Elem())
		}
	case reflect.Map, reflect.Slice:
		if v.Len() == 0 {
			return nil
		}
	case reflect.Struct:
		if _, marshalsItself := v.Interface().(json.Marshaler); !marshalsItself {
			return canonicalStruct(v)
		}
	}
	return v.Interface()
}

func canonicalStruct(v reflect.Value) any {
	fields := Settings(v.Type())
	defining := slices.DeleteFunc(slices.Clone(fields), func(f reflect.StructField) bool {
		return f.Tag.Get("job") != "defines"
	})
	if len(defining) > 0 {
		fields = defining
	}
	object := map[string]any{}
	for _, field := range fields {
		if value := canonical(asSet(v.FieldByIndex(field.Index))); value != nil {
			object[Key(field)] = value
		}
	}
	if len(object) == 0 {
		return nil
	}
	return object
}

// asSet sorts a list of names and drops its repeats. Other values pass through.
func asSet(v reflect.Value) reflect.Value {
	if v.Kind() != reflect.Slice || v.Type().Elem().Kind() != reflect.String {
		return v
	}
	names := make([]string, v.Len())
	for i := range names {
		names[i] = v.Index(i).String()
	}
	slices.Sort(names)
	return reflect.ValueOf(slices.Compact(names))
}

// Settings lists the fields of a section's type, with those of embedded structs.
func Settings(section reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(section), func(f reflect.StructField) bool {
		return f.Anonymous || !f.IsExported() || Key(f) == "-"
	})
}

// Key returns a setting's name.
func Key(field reflect.StructField) string {
	if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" {
		return key
	}
	return field.Name
}

// Keys returns the names of a section's settings, in the order of [Settings].
func Keys(section reflect.Type) (keys []string) {
	for _, setting := range Settings(section) {
		keys = append(keys, Key(setting))
	}
	return keys
}
