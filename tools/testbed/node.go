package testbed

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
)

// What a node keeps in its folder.
const (
	configFile  = "rabbitmq.conf"
	pluginsFile = "enabled_plugins"
	dataDir     = "data"
)

// A Node is a broker that this process owns, and so may stop, kill or put into alarm. It keeps
// its ports through restarts. Its methods must not be called concurrently with each other.
type Node struct {
	*Broker

	cluster  *Cluster
	distPort int
	server   *process
}

// StartBroker starts a broker of one node. The caller must close it.
func StartBroker(ctx context.Context, opts Options) (*Node, error) {
	cluster, err := StartCluster(ctx, 1, opts)
	if err != nil {
		return nil, err
	}
	return cluster.Nodes[0], nil
}

// PrivateBroker starts a broker that lasts as long as the test.
func PrivateBroker(tb testing.TB, opts Options) *Node {
	tb.Helper()
	return privateCluster(tb, 1, opts).Nodes[0]
}

// Close kills the node, with any others of its cluster, and removes their files.
func (n *Node) Close() error { return n.cluster.Close() }

// Start starts the node, unless it is running, and waits until it serves clients.
func (n *Node) Start(ctx context.Context) error {
	if n.server == nil {
		scripts, err := rabbitScripts(n.Program)
		if err != nil {
			return err
		}
		env := append(n.env(),
			"RABBITMQ_DIST_PORT="+strconv.Itoa(n.distPort),
			"RABBITMQ_SERVER_START_ARGS="+confineListeners,
			"RABBITMQ_SCHEDULER_BIND_TYPE=u", // Several brokers share the cores.
			"RUNNING_UNDER_SYSTEMD=true",     // The script then becomes the server, so signals reach it.
		)
		if n.server, err = startProcess(n.Dir, env, filepath.Join(scripts, "rabbitmq-server")); err != nil {
			return err
		}
	}
	return n.server.await(ctx, n.serving)
}

func (n *Node) serving(ctx context.Context) error {
	conn, err := n.Dial("/")
	if err != nil {
		return err
	}
	return errors.Join(conn.Close(), n.Call(ctx, http.MethodGet, "/overview", nil, nil), accepts(ctx, n.StreamPort))
}

// Stop shuts the node down in good order, and waits until it has gone.
func (n *Node) Stop(ctx context.Context) error {
	if n.server == nil {
		return nil
	}
	defer n.Kill()
	if err := n.server.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return fmt.Errorf("stop %s: %w", n.NodeName, err)
	}
	select {
	case <-n.server.exited:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("stop %s: %w", n.NodeName, ctx.Err())
	}
}

// Kill ends the node at once, as a crash would.
func (n *Node) Kill() {
	n.server.kill()
	n.server = nil
}

// Restart stops the node in good order, if it is running, and starts it with its data.
func (n *Node) Restart(ctx context.Context) error {
	if err := n.Stop(ctx); err != nil {
		return err
	}
	return n.Start(ctx)
}

// Wipe replaces a single node with an empty broker at the same address.
func (n *Node) Wipe(ctx context.Context) error {
	n.Kill()
	if err := os.RemoveAll(filepath.Join(n.Dir, dataDir)); err != nil {
		return err
	}
	return n.Start(ctx)
}

// SetMemoryAlarm raises or clears the node's memory alarm, which blocks publishers. It leaves the
// watermark alone.
func (n *Node) SetMemoryAlarm(ctx context.Context, on bool) error {
	call := "rabbit_alarm:clear_alarm({resource_limit, memory, node()})."
	if on {
		call = "rabbit_alarm:set_alarm({{resource_limit, memory, node()}, []})."
	}
	_, err := n.Ctl(ctx, "eval", call)
	return err
}

func (n *Node) writeFiles(cookie string) error {
	if err := os.Mkdir(n.Dir, 0o700); err != nil {
		return err
	}
	write := func(name, text string) error { return os.WriteFile(filepath.Join(n.Dir, name), []byte(text), 0o600) }
	return errors.Join(
		write(".erlang.cookie", cookie),
		write(configFile, n.cluster.opts.configuration(n.Broker, n.cluster.peersOf(n))),
		write(pluginsFile, n.cluster.opts.enabledPlugins()),
	)
}
