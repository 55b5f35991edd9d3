package config

import (
	"math"
	"regexp"
)

// Metrics configures the executor's Prometheus endpoint.
type Metrics struct {
	Enabled     bool   `json:"enabled"      doc:"Serve metrics over HTTP."`
	Port        int    `json:"port"         doc:"The port to listen on."`
	BindAddress string `json:"bind_address" doc:"The address to listen on."`
	Path        string `json:"path"         doc:"The URL path of the metrics."`
	Textfile    string `json:"textfile"     doc:"A file to leave the metrics in when the job ends."`
}

// DefaultMetrics returns the section as it is when present but empty.
func DefaultMetrics() Metrics {
	return Metrics{Enabled: true, Port: 8080, BindAddress: "0.0.0.0", Path: "/metrics"}
}

var metricsPathForm = regexp.MustCompile(`^/[\w.~/-]+$`)

// Validate checks the metrics section.
func (m Metrics) Validate() error {
	f := findings{section: "metrics"}
	inRange(&f, "port", m.Port, 0, math.MaxUint16)
	localPath(&f, "textfile", m.Textfile)
	if !metricsPathForm.MatchString(m.Path) || m.Path == "/health" || m.Path == "/healthz" {
		f.add("path", "%q cannot be the path of the metrics. Use a path such as /metrics, but not /, /health or /healthz", m.Path)
	}
	return f.err()
}
