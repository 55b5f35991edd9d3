package testbed

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
)

// Ctl runs rabbitmqctl on the node and returns what it printed.
func (b *Broker) Ctl(ctx context.Context, args ...string) (string, error) {
	scripts, err := rabbitScripts(b.Program)
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, filepath.Join(scripts, "rabbitmqctl"), append([]string{"--quiet"}, args...)...)
	cmd.Dir, cmd.Env = b.Dir, append(b.env(), "RABBITMQ_CTL_DIST_PORT_MIN=0", "RABBITMQ_CTL_DIST_PORT_MAX=0")
	return output(cmd)
}

// erlangFlags keep every Erlang process on loopback, and idle when it has no work.
const erlangFlags = "+sbwt none +sbwtdcpu none +sbwtdio none -start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"

// env is what the server and its command-line tools have in common.
func (b *Broker) env() []string {
	return serverEnv(b.Dir, filepath.Join(b.ErlangDir, "erl"),
		"ERL_AFLAGS="+erlangFlags,
		"ERL_CRASH_DUMP_SECONDS=0",
		"ERL_EPMD_ADDRESS="+Host,
		"ERL_EPMD_PORT="+strconv.Itoa(b.EPMDPort),
		"RABBITMQ_NODENAME="+b.NodeName,
		"RABBITMQ_CONF_ENV_FILE="+filepath.Join(b.Dir, "rabbitmq-env.conf"),
		"RABBITMQ_CONFIG_FILE="+filepath.Join(b.Dir, configFile),
		"RABBITMQ_ADVANCED_CONFIG_FILE="+filepath.Join(b.Dir, "advanced.config"),
		"RABBITMQ_ENABLED_PLUGINS_FILE="+filepath.Join(b.Dir, pluginsFile),
		"RABBITMQ_MNESIA_BASE="+filepath.Join(b.Dir, dataDir),
		"RABBITMQ_LOG_BASE="+b.Dir,
	)
}

// rabbitScripts returns RabbitMQ's own sbin folder. What is on PATH is usually a link to a wrapper
// in that folder, which would ignore the node's home.
func rabbitScripts(program string) (string, error) {
	path, err := filepath.EvalSymlinks(program)
	return filepath.Dir(path), err
}

// Log returns all that the node has logged.
func (b *Broker) Log() (string, error) {
	log, err := os.ReadFile(filepath.Join(b.Dir, "rabbitmq-server.log"))
	return string(log), err
}
