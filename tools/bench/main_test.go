package main

import (
	"io"
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	helpIfAsked()
	m.Run()
}

func TestEveryKindOfScenarioMeasuresItsRows(t *testing.T) {
	pattern := regexp.MustCompile(`^(quorum|stream)/1KiB/json/(backup|restore|memory|validate|export)$|^(shallow|storage|list|terraform|plan|journal/quorum)/`)
	var table strings.Builder
	if err := run(t.Context(), t.TempDir(), options{pattern: pattern, scale: 0.002, repeats: 1}, &table, io.Discard); err != nil {
		t.Fatal(err)
	}
	if got := table.String(); strings.Contains(got, "not measured") || !strings.Contains(got, "| plan/growth |") {
		t.Errorf("the table has gaps:\n%s", got)
	}
}

func TestRowsCompareMediansWithTheSlowestBaseline(t *testing.T) {
	runs := func(seconds ...int) (samples []sample) {
		for _, s := range seconds {
			samples = append(samples, sample{Elapsed: time.Duration(s) * time.Second, Items: 6000})
		}
		return samples
	}
	samples := results{"product": runs(60, 1, 4), "fast": runs(1), "slow": runs(3)}
	for _, c := range []struct {
		baseline []string
		target   target
		want     string
	}{
		{[]string{"fast", "slow"}, atLeast(0.75), "| r | 1,500/s | b | 2,000/s | 0.75× | ≥ 0.75× | met |"},
		{[]string{"fast"}, atLeast(0.75), "| r | 1,500/s | b | 6,000/s | 0.25× | ≥ 0.75× | **missed** |"},
		{[]string{"absent"}, atLeast(5), "| r | | b | | | ≥ 5× | not measured |"},
	} {
		r := row{name: "r", product: []string{"product"}, baseline: c.baseline, against: "b", unit: speed, target: c.target}
		if got := r.line(samples); got != c.want {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
}
