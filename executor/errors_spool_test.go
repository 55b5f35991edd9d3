package main

import (
	"fmt"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive/spool"
)

func TestASpoolErrorNamesTheFlag(t *testing.T) {
	text := withSpoolFlag(fmt.Errorf("copy: %w", spool.Check("errors.go"))).Error()
	if !strings.Contains(text, "Set --spool-dir to") || strings.Contains(text, "spool_dir") {
		t.Errorf("error = %s", text)
	}
}
