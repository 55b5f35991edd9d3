package topology

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// A valueRule is what the broker asks of one value.
type valueRule struct {
	// wants completes "that is not".
	wants   string
	accepts func(value any) bool
}

// valueRules has the rules of a table's values, by key.
type valueRules map[string]valueRule

var (
	anyText    = valueRule{"a string", is[string]}
	anyBoolean = valueRule{"true or false", is[bool]}
	anyNumber  = valueRule{"a number", is[json.Number]}
	anyWhole   = valueRule{"a whole number", between(math.MinInt64, math.MaxInt64).accepts}
	anyTag     = valueRule{"a name of at most 255 characters", either(matching("", `(?s)^.{0,255}$`), anyWhole).accepts}
	anyAge     = matching(`an age such as "7D", in Y, M, D, h, m or s`, `^0*[1-9]\d*[YMDhms]$`)
)

func is[T any](value any) bool {
	_, ok := value.(T)
	return ok
}

func between(least, most int64) valueRule {
	return valueRule{fmt.Sprintf("a whole number from %d to %d", least, most), func(value any) bool {
		number, _ := value.(json.Number)
		n, err := number.Int64()
		return err == nil && least <= n && n <= most
	}}
}

func atLeast(least int64) valueRule {
	return valueRule{fmt.Sprintf("a whole number of at least %d", least), between(least, math.MaxInt64).accepts}
}

func oneOf(values ...string) valueRule {
	return valueRule{"one of " + strings.Join(values, ", "), func(value any) bool {
		text, ok := value.(string)
		return ok && slices.Contains(values, text)
	}}
}

func matching(wants, pattern string) valueRule {
	compiled := regexp.MustCompile(pattern)
	return valueRule{wants, func(value any) bool {
		text, ok := value.(string)
		return ok && compiled.MatchString(text)
	}}
}

func listOf(element valueRule) valueRule {
	return valueRule{"a list, each item " + element.wants, func(value any) bool {
		list, ok := value.([]any)
		return ok && !slices.ContainsFunc(list, func(item any) bool { return !element.accepts(item) })
	}}
}

func either(a, b valueRule) valueRule {
	return valueRule{a.wants + ", or " + b.wants, func(value any) bool { return a.accepts(value) || b.accepts(value) }}
}

// value checks one value, if it is there and has a rule. It does not quote the value, which may be a secret.
func (c checker) value(o definitions.Object, settings definitions.Table, name string, rule valueRule) {
	if value, set := settings[name]; set && rule.accepts != nil && !rule.accepts(value) {
		c.fail(o, fmt.Sprintf("has a value for %q that is not %s", name, rule.wants), "correct the value, and put quotes only around strings")
	}
}

func (c checker) values(o definitions.Object, settings definitions.Table, rules valueRules) {
	for _, name := range settings.Keys() {
		c.value(o, settings, name, rules[name])
	}
}

// limits checks the limits of a user or a vhost.
func (c checker) limits(o definitions.Object, limits definitions.Table, known ...string) {
	for _, name := range limits.Keys() {
		if slices.Contains(known, name) {
			c.value(o, limits, name, anyWhole)
		} else {
			c.fail(o, fmt.Sprintf("has the unknown limit %q", name), "rename the limit to "+strings.Join(known, " or "))
		}
	}
}
