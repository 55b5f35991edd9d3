//go:build unix

package testbed_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestProgramOnPathCountsOnlyInThePinnedVersion(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	t.Setenv(testbed.EnvDir, t.TempDir())
	onPath := filepath.Join(dir, "terraform")
	must(t, os.WriteFile(onPath, []byte("#!/bin/sh\necho Terraform v"+testbed.Terraform.Version+"\n"), 0o700))

	if got := testbed.Terraform.Path(t); got != onPath {
		t.Errorf("found %s, want %s", got, onPath)
	}
	_, err := testbed.OldTerraform.Find(t.Context())
	if err == nil || !strings.Contains(err.Error(), "install one of them, or put terraform "+testbed.OldTerraform.Version) {
		t.Errorf("with another version and no installer, got %v", err)
	}
}
