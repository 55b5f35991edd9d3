package config_test

import (
	"slices"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
)

func TestNarrowestPatterns(t *testing.T) {
	for patterns, want := range map[string]string{
		"* tmp.*":                    "tmp.*",
		"* tmp.* tmp.a":              "tmp.a",
		"a* a":                       "a",
		"a* a?":                      "a?",
		"a* a?*":                     "a?*",
		"a* a? a[*]":                 "a[*]",
		"a? a[?]":                    "a[?]",
		"* **":                       "* **",
		"orders.* *.dlq *":           "orders.* *.dlq",
		"orders.* *.dlq orders.*dlq": "*.dlq orders.*dlq",
		"orders.* *.dlq orders.dlq":  "orders.dlq",
	} {
		if got := config.Narrowest(strings.Fields(patterns)); !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("the narrowest of %q are %q, want %q", patterns, got, want)
		}
	}
}
