package config_test

import (
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
)

func TestAsOfRefusesSettingsThatItWouldIgnore(t *testing.T) {
	for settings, path := range map[string]string{
		`"as_of": "latest", "time_window_start": "2027-01-01T00:00:00Z"`:               "",
		`"as_of": "latest", "time_window_end": "2027-01-01T00:00:00Z"`:                 "restore.time_window_end",
		`"as_of": "latest", "time_field": "timestamp"`:                                 "restore.time_field",
		`"as_of": "2027-01-01T00:00:00Z", "time_window_start": "2027-01-02T00:00:00Z"`: "restore.time_window_start",
	} {
		var paths []string
		for _, field := range config.FieldErrors(jobWith(t, config.ModeRestore, `{"restore": {`+settings+`}}`).Restore.Validate()) {
			paths = append(paths, field.Path)
		}
		if got := strings.Join(paths, " "); got != path {
			t.Errorf("%s is refused for %q, want %q", settings, got, path)
		}
	}
}
