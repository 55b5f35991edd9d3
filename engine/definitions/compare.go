package definitions

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
)

var notASCII = regexp.MustCompile(`[^[:ascii:]]+`)

// Compare lists how an object differs from the target's object of the same key, in the
// fields that the broker acts on. It quotes no value that may be a secret.
func Compare(wanted, found Object) []string {
	ours, theirs := wanted.settings(), found.settings()
	if wanted.Kind == KindVhost {
		// Brokers fill in what a vhost's definition does not say.
		theirs = theirs.Only(ours.Keys()...)
	}
	all := ours.Clone()
	maps.Copy(all, theirs)

	var differences []string
	if wanted.Kind == KindUser && !samePassword(wanted, found) {
		differences = append(differences, "password differs")
	}
	for _, name := range all.Keys() {
		want, got := canonical(ours[name]), canonical(theirs[name])
		switch {
		case want == got:
		case wanted.Secret():
			differences = append(differences, name+" differs")
		default:
			differences = append(differences, fmt.Sprintf("%s is %s on the target, not %s", name, got, want))
		}
	}
	return differences
}

// settings flattens the fields that matter, under the names a reader sees.
func (o Object) settings() Table {
	flat := Table{}
	for _, f := range schemas[o.Kind].fields {
		if f.shape != anObject {
			flat[f.name] = o.Fields[f.name]
			continue
		}
		for key, value := range o.Fields.Table(f.name) {
			flat[fmt.Sprintf("%q", key)] = value
		}
	}
	switch o.Kind {
	case KindQueue:
		delete(flat, `"`+queueTypeArgument+`"`)
		flat["type"] = string(o.Queue().Type)
		flat["exclusive"] = o.Queue().Exclusive
	case KindUser:
		// The broker garbles what is not ASCII in a tag, and has no such tag of its own.
		flat["tags"] = notASCII.ReplaceAllString(fmt.Sprint(slices.Sorted(slices.Values(o.User().Tags))), "?")
	case KindVhost:
		if flat[`"default_queue_type"`] == "classic" {
			delete(flat, `"default_queue_type"`)
		}
		maps.DeleteFunc(flat, func(_ string, value any) bool { return value == "" || canonical(value) == "{}" })
	}
	return flat
}
