package definitions

import (
	"fmt"
	"strings"
)

// Outline says in a few words how an object is set up, beyond what its key
// says, for a person who has to approve it. It shows no secret.
func (o Object) Outline() string {
	switch {
	case o.Kind == KindQueue:
		q := o.Queue()
		return o.outlineResource(string(q.Type), q.Arguments.Without(queueTypeArgument))
	case o.Kind == KindExchange:
		return o.outlineResource(o.Exchange().Type, o.Exchange().Arguments)
	case o.IsPolicy():
		p := o.Policy()
		return fmt.Sprintf("%s on %q, priority %d", canonical(p.Definition), p.Pattern, p.Priority)
	case o.Kind == KindPermission:
		p := o.Permission()
		return fmt.Sprintf("configure %q, write %q, read %q", p.Configure, p.Write, p.Read)
	case o.Kind == KindTopicPermission:
		p := o.Permission()
		return fmt.Sprintf("write %q, read %q", p.Write, p.Read)
	case o.Kind == KindUser:
		return fmt.Sprintf("tags %q", o.User().Tags)
	case o.Kind == KindParameter && !o.Secret():
		return canonical(o.Fields["value"])
	}
	return ""
}

func (o Object) outlineResource(resourceType string, arguments Table) string {
	words := []string{strings.Trim(canonical(resourceType), `"`)}
	if !o.Fields.Flag("durable") {
		words = append(words, "transient")
	}
	for _, flag := range []string{"auto_delete", "internal"} {
		if o.Fields.Flag(flag) {
			words = append(words, flag)
		}
	}
	if len(arguments) > 0 {
		words = append(words, canonical(arguments))
	}
	return strings.Join(words, ", ")
}
