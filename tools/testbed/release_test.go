package testbed_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestBrokerInAFolderHasThatFoldersVersion(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	if _, err := testbed.BrokerIn(folder).Find(t.Context()); err == nil || !strings.Contains(err.Error(), "found no RabbitMQ in "+folder) {
		t.Errorf("with an empty folder, got %v", err)
	}

	for _, dir := range []string{"sbin", "plugins/rabbit_common-1.0.0", "plugins/rabbit-4.3.5"} {
		must(t, os.MkdirAll(filepath.Join(folder, dir), 0o700))
	}
	server := filepath.Join(folder, "sbin", "rabbitmq-server")
	must(t, os.WriteFile(server, nil, 0o600))
	if program := testbed.BrokerIn(folder); program.Version != "4.3.5" || program.Path(t) != server {
		t.Errorf("found %s at %s", program, program.Path(t))
	}
}

func TestReleasesAreComparedAsNumbers(t *testing.T) {
	t.Parallel()
	b := &testbed.Broker{Version: "3.13.7", OldestVersion: "3.12.13"}
	if !b.AtLeast(3, 9) || !b.AtLeast(3, 13) || b.AtLeast(4, 0) {
		t.Errorf("%s is not between 3.13 and 4.0", b.Version)
	}
	if !b.ClusterAtLeast(3, 12) || b.ClusterAtLeast(3, 13) {
		t.Errorf("the cluster does not count as %s", b.OldestVersion)
	}
}
