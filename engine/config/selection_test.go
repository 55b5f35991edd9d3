package config_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"terraform-provider-rabbitmqbackup/engine/config"
)

func matchesAsRegexp(patterns []string, name string) bool {
	wildcards := strings.NewReplacer(`\[\*\]`, `\*`, `\[\?\]`, `\?`, `\*`, ".*", `\?`, ".")
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return regexp.MustCompile("(?s)^" + wildcards.Replace(regexp.QuoteMeta(pattern)) + "$").MatchString(name)
	})
}

func TestSelectionAgreesWithRegexpModel(t *testing.T) {
	parts := rapid.SliceOfN(rapid.SampledFrom(append(strings.Split("aab**?./[]é\n", ""), "[*]", "[?]")), 0, 6)
	text := rapid.Map(parts, func(parts []string) string { return strings.Join(parts, "") })
	vhost := rapid.SampledFrom([]string{"/", "a", "*"})
	queueType := rapid.SampledFrom([]config.QueueType{config.Classic, config.Quorum, config.Stream})
	rapid.Check(t, func(t *rapid.T) {
		s := config.Selection{
			Include: rapid.SliceOfN(text, 0, 3).Draw(t, "include"),
			Exclude: rapid.SliceOfN(text, 0, 2).Draw(t, "exclude"),
			Vhosts:  rapid.SliceOfN(vhost, 0, 2).Draw(t, "vhosts"),
			Types:   rapid.SliceOfN(queueType, 0, 2).Draw(t, "types"),
		}
		for _, name := range rapid.SliceOfN(text, 20, 20).Draw(t, "names") {
			v, qt := vhost.Draw(t, "vhost"), queueType.Draw(t, "type")
			want := (len(s.Include) == 0 || matchesAsRegexp(s.Include, name)) && !matchesAsRegexp(s.Exclude, name) &&
				(len(s.Vhosts) == 0 || slices.Contains(s.Vhosts, v)) && (len(s.Types) == 0 || slices.Contains(s.Types, qt))
			if got := s.Matches(v, name, qt); got != want {
				t.Fatalf("Matches(%q, %q, %s) = %t, want %t", v, name, qt, got, want)
			}
		}
	})
}

func TestManyStarsMatchQuickly(t *testing.T) {
	if config.MatchAny([]string{strings.Repeat("*a", 100) + "b"}, strings.Repeat("a", 255)) {
		t.Error("matched a name without the final b")
	}
}

func TestSelectionCheck(t *testing.T) {
	vhosts := []string{"/", "production"}
	queues := []config.QueueRef{
		{Vhost: "/", Name: "orders", Type: config.Classic},
		{Vhost: "production", Name: "payments", Type: config.Quorum},
	}
	for name, c := range map[string]struct {
		selection config.Selection
		want      string
	}{
		"everything":           {config.Selection{}, ""},
		"one idle pattern":     {config.Selection{Include: []string{"orders", "audit-*"}}, ""},
		"definitions alone":    {config.Selection{Exclude: []string{"*"}}, ""},
		"misspelt queue":       {config.Selection{Include: []string{"ordres"}}, `q.include: found no queue "ordres"; did you mean "orders"?`},
		"misspelt vhost":       {config.Selection{Vhosts: []string{"prodution"}}, `did you mean "production"?`},
		"nothing near":         {config.Selection{Include: []string{"invoices"}}, "correct the name or remove it"},
		"queue in other vhost": {config.Selection{Include: []string{"payments"}, Vhosts: []string{"/"}}, "outside the selected vhosts"},
		"only idle patterns":   {config.Selection{Include: []string{"ordres-*"}}, "Correct the patterns"},
	} {
		t.Run(name, func(t *testing.T) { wantError(t, c.selection.Check("q", vhosts, queues), c.want) })
	}
	wantError(t, config.Selection{Exclude: []string{"tmp-*", "paymnets"}}.CheckExclude("q", queues), `did you mean "payments"?`)
}

// wantError asserts that err mentions want, or is nil if want is empty.
func wantError(t *testing.T, err error, want string) {
	t.Helper()
	switch {
	case want == "" && err != nil:
		t.Errorf("unexpected error: %v", err)
	case want != "" && (err == nil || !strings.Contains(err.Error(), want)):
		t.Errorf("error = %v, want one with %q", err, want)
	}
}

func TestAQueueCanBeLeftOutOfOneVhost(t *testing.T) {
	s := config.Selection{ExcludeInVhost: []string{"shop/orders", "//tmp-*"}}
	var all []config.QueueRef
	for q, want := range map[config.QueueRef]bool{
		{Vhost: "shop", Name: "orders"}: false, {Vhost: "/", Name: "orders"}: true, {Vhost: "/", Name: "shop/orders"}: true,
		{Vhost: "/", Name: "tmp-1"}: false, {Vhost: "shop", Name: "tmp-1"}: true,
	} {
		if all = append(all, q); s.Matches(q.Vhost, q.Name, config.Classic) != want {
			t.Errorf("%v: selected is not %t", q, want)
		}
	}
	excluding := func(entry string) config.Selection { return config.Selection{ExcludeInVhost: []string{entry}} }
	wantError(t, excluding("/orders").Validate("q"), "//orders for the vhost /")
	wantError(t, excluding("shpo/*").CheckExclude("q", all), "the vhost's exact name")
	wantError(t, excluding("shop/ordres").CheckExclude("q", all), `did you mean "shop/orders"?`)
}
