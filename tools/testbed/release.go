package testbed

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// The pinned releases of RabbitMQ.
var (
	// RabbitMQ4 is the release on which most tests run: 4.2.5, or the one that [EnvBroker] names.
	RabbitMQ4   = cmp.Or(brokerFromEnv(EnvBroker), rabbitMQ42)
	RabbitMQ41  = pinnedBroker("4.1.3")
	RabbitMQ3   = pinnedBroker("3.13.7")
	RabbitMQ312 = pinnedBroker("3.12.13")
	RabbitMQ310 = pinnedBroker("3.10.8")

	rabbitMQ42 = pinnedBroker("4.2.5")
	// peerRelease is the zero Program unless clusters are to mix two releases.
	peerRelease = brokerFromEnv(EnvPeerBroker)
)

const rabbitMQPackage = "rabbitmq-server"

func pinnedBroker(version string) Program {
	return Program{Package: rabbitMQPackage, Version: version, Command: "rabbitmq-server"}
}

// brokerFromEnv returns the zero Program if the variable is not set.
func brokerFromEnv(variable string) Program {
	if folder := os.Getenv(variable); folder != "" {
		return BrokerIn(folder)
	}
	return Program{}
}

// BrokerIn returns the RabbitMQ in folder, which is an unpacked release (with sbin and plugins)
// or a conda environment. If the folder holds neither, [Program.Find] says so.
func BrokerIn(folder string) Program {
	program := pinnedBroker("unknown")
	program.folder = folder
	if server, err := program.serverInFolder(); err == nil {
		program.Version = serverVersion(server)
	}
	return program
}

func (p Program) serverInFolder() (string, error) {
	for _, scripts := range []string{"sbin", "bin"} {
		server := filepath.Join(p.folder, scripts, p.Command)
		if filepath.IsAbs(server) && serverVersion(server) != "" {
			return server, nil
		}
	}
	return "", fmt.Errorf("found no RabbitMQ in %s: give the absolute path of a folder that has sbin/%s and plugins/",
		p.folder, p.Command)
}

// serverVersion returns "" unless server belongs to a release. The server has no version flag, but
// its own application is named after the version.
func serverVersion(server string) string {
	scripts, err := rabbitScripts(server)
	if err != nil {
		return ""
	}
	plugins, _ := os.ReadDir(filepath.Join(scripts, "..", "plugins")) // With no plugins it is no release.
	for _, plugin := range plugins {
		if version, ok := strings.CutPrefix(plugin.Name(), "rabbit-"); ok {
			return strings.TrimSuffix(version, ".ez")
		}
	}
	return ""
}

// findErlang returns the folder of the Erlang that runs server: the one installed with it, else
// the one on PATH, else the newest that the test bed pins.
func findErlang(ctx context.Context, server string) (string, error) {
	for _, name := range []string{filepath.Join(filepath.Dir(server), "erl"), "erl"} {
		if erl, err := exec.LookPath(name); err == nil {
			return filepath.Dir(erl), nil
		}
	}
	pinned, err := rabbitMQ42.Find(ctx)
	return filepath.Dir(pinned), err
}

// AtLeast reports whether the node runs release major.minor or a later one.
func (b *Broker) AtLeast(major, minor int) bool { return atLeast(b.Version, major, minor) }

// ClusterAtLeast is [Broker.AtLeast] for every node of the cluster. Quorum queues behave as the
// oldest node's release does.
func (b *Broker) ClusterAtLeast(major, minor int) bool {
	return atLeast(cmp.Or(b.OldestVersion, b.Version), major, minor)
}

func atLeast(version string, major, minor int) bool {
	return compareVersions(version, fmt.Sprintf("%d.%d", major, minor)) >= 0
}

func compareVersions(a, b string) int { return slices.Compare(versionNumbers(a), versionNumbers(b)) }

func versionNumbers(version string) []int {
	var major, minor, patch int
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &major, &minor, &patch) // A number that is absent counts as 0.
	return []int{major, minor, patch}
}
