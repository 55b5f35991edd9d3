package metrics

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Load takes the time of the last success from an earlier run's text file, so
// that a run that fails does not erase it. A job that has never succeeded has the
// time 0, because an alert on a missing sample's age is silent. A missing file is
// written at once, in case this run is killed.
func (m *Metrics) Load(path string) error {
	m.Succeeded(time.Unix(0, 0))
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return m.Save(path)
	} else if err != nil {
		return err
	}
	defer file.Close()

	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(file)
	if err != nil {
		// The parser's message would quote the file, which could be anything.
		return fmt.Errorf("%s is not a metrics file, and its contents would be overwritten", path)
	}
	for _, sample := range families[namespace+"_"+lastSuccessName].GetMetric() {
		labels := prometheus.Labels{}
		for _, pair := range sample.GetLabel() {
			labels[pair.GetName()] = pair.GetValue()
		}
		if labels["mode"] == m.job["mode"] {
			m.Succeeded(time.Unix(int64(sample.GetGauge().GetValue()), 0))
		}
	}
	return nil
}

// Save replaces the text file in one step.
func (m *Metrics) Save(path string) error { return prometheus.WriteToTextfile(path, m.registry) }
