package main

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
)

// A sample is one timed run.
type sample struct {
	Elapsed time.Duration
	// Items counts the messages, or whatever else the run handled.
	Items       int
	PeakBytes   int64
	StoredBytes int64
	CPU         time.Duration
	BrokerCPU   time.Duration
}

// results holds the samples of each step, under "scenario/step".
type results map[string][]sample

// A row compares steps of the product with steps of a baseline. Of several, the worst counts.
type row struct {
	name     string
	product  []string
	baseline []string
	against  string
	unit     unit
	target   target
}

// A unit is the side of a sample that a row looks at.
type unit struct {
	of     func(sample) float64
	worst  func([]float64) float64
	format func(float64) string
}

var (
	speed = unit{
		of:     func(s sample) float64 { return float64(s.Items) / s.Elapsed.Seconds() },
		worst:  slices.Min[[]float64],
		format: func(v float64) string { return humanize.Comma(int64(v+0.5)) + "/s" },
	}
	duration = unit{
		of:     func(s sample) float64 { return s.Elapsed.Seconds() },
		worst:  slices.Max[[]float64],
		format: func(v float64) string { return fmt.Sprintf("%.2f s", v) },
	}
	memory = unit{
		of:     func(s sample) float64 { return float64(s.PeakBytes) / mib },
		worst:  slices.Max[[]float64],
		format: func(v float64) string { return fmt.Sprintf("%.0f MiB", v) },
	}
)

// A target judges a row's figures. The zero value sets none.
type target struct {
	text string
	met  func(product, baseline float64) bool
}

func atLeast(ratio float64) target {
	return target{fmt.Sprintf("≥ %g×", ratio), func(p, b float64) bool { return p >= ratio*b }}
}

func atMost(ratio float64) target {
	return target{fmt.Sprintf("≤ %g×", ratio), func(p, b float64) bool { return p <= ratio*b }}
}

func under(limit float64, u unit) target {
	return target{"< " + u.format(limit), func(p, _ float64) bool { return p < limit }}
}

func atMostLonger(seconds float64) target {
	return target{fmt.Sprintf("≤ +%g s", seconds), func(p, b float64) bool { return p <= b+seconds }}
}

// figure returns the worst of the steps' medians, and false if any step was not measured.
func (r results) figure(steps []string, u unit) (float64, bool) {
	var medians []float64
	for _, step := range steps {
		var values []float64
		for _, s := range r[step] {
			values = append(values, u.of(s))
		}
		if len(values) == 0 {
			return 0, false
		}
		slices.Sort(values)
		medians = append(medians, (values[(len(values)-1)/2]+values[len(values)/2])/2)
	}
	if medians == nil {
		return 0, true
	}
	return u.worst(medians), true
}

func writeTable(out io.Writer, rows []row, samples results) {
	fmt.Fprintln(out, "| Measure | Product | Against | Baseline | Ratio | Target | Result |")
	fmt.Fprintln(out, "|---|--:|---|--:|--:|---|---|")
	for _, r := range rows {
		fmt.Fprintln(out, r.line(samples))
	}
}

func (r row) line(samples results) string {
	product, hasProduct := samples.figure(r.product, r.unit)
	baseline, hasBaseline := samples.figure(r.baseline, r.unit)
	if !hasProduct || !hasBaseline {
		return fmt.Sprintf("| %s | | %s | | | %s | not measured |", r.name, r.against, r.target.text)
	}
	var baselineText, ratio, result string
	if r.baseline != nil {
		baselineText, ratio = r.unit.format(baseline), fmt.Sprintf("%.2f×", product/baseline)
	}
	if r.target.met != nil {
		result = "**missed**"
		if r.target.met(product, baseline) {
			result = "met"
		}
	}
	return fmt.Sprintf("| %s | %s | %s | %s | %s | %s | %s |",
		r.name, r.unit.format(product), r.against, baselineText, ratio, r.target.text, result)
}
