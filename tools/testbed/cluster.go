package testbed

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"golang.org/x/sync/errgroup"
)

// clusterSize is the fewest nodes that keep a majority when one is down.
const clusterSize = 3

// A Cluster is one or more nodes with their own port mapper, certificates and folder, so that
// closing it leaves nothing behind.
type Cluster struct {
	Nodes []*Node

	opts  Options
	dir   string
	ports portClaims
	epmd  *process
}

// StartCluster starts size nodes and waits until they have joined. The caller must close it.
func StartCluster(ctx context.Context, size int, opts Options) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "testbed-rabbitmq-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{opts: opts, dir: dir}
	if err = c.prepare(ctx, size); err == nil {
		err = c.form(ctx)
	}
	if err != nil {
		_ = c.Close() // The failure to start is the one to report.
		return nil, fmt.Errorf("start %s: %w", opts.release(0), err)
	}
	return c, nil
}

// PrivateCluster starts a cluster of three nodes that lasts as long as the test.
func PrivateCluster(tb testing.TB, opts Options) *Cluster {
	tb.Helper()
	return privateCluster(tb, clusterSize, opts)
}

func privateCluster(tb testing.TB, size int, opts Options) *Cluster {
	tb.Helper()
	c, err := StartCluster(tb.Context(), size, opts)
	check(tb, err)
	tb.Cleanup(func() {
		if err := c.Close(); err != nil {
			tb.Error(err)
		}
	})
	return c
}

// form starts the nodes of the oldest release first. A node that boots alone enables every feature
// flag that it knows, and an older node could then never join it.
func (c *Cluster) form(ctx context.Context) error {
	group, groupCtx := errgroup.WithContext(ctx)
	for _, node := range c.peersOf(c.oldestNode()) {
		group.Go(func() error { return node.Start(groupCtx) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return c.Start(ctx)
}

func (c *Cluster) oldestNode() *Node {
	return slices.MinFunc(c.Nodes, func(a, b *Node) int { return compareVersions(a.Version, b.Version) })
}

// peersOf returns the nodes that n looks for on its first boot: itself and those that are no newer.
func (c *Cluster) peersOf(n *Node) []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(peer *Node) bool {
		return compareVersions(peer.Version, n.Version) > 0
	})
}

// Start starts the nodes that are down, all together since each may wait for the others, and
// waits until every node sees all of them.
func (c *Cluster) Start(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, node := range c.Nodes {
		group.Go(func() error {
			if err := node.Start(ctx); err != nil || len(c.Nodes) == 1 {
				return err
			}
			return node.server.await(ctx, node.seesPeers)
		})
	}
	return group.Wait()
}

func (n *Node) seesPeers(ctx context.Context) error {
	var members []struct{ Running bool }
	if err := n.Call(ctx, http.MethodGet, "/nodes?columns=running", nil, &members); err != nil {
		return err
	}
	running := 0
	for _, member := range members {
		if member.Running {
			running++
		}
	}
	if running != len(n.cluster.Nodes) {
		return fmt.Errorf("%s sees %d of %d nodes", n.NodeName, running, len(n.cluster.Nodes))
	}
	return nil
}

// Close kills the nodes and removes their files.
func (c *Cluster) Close() error {
	for _, node := range c.Nodes {
		node.Kill()
	}
	c.epmd.kill()
	c.ports.release()
	return os.RemoveAll(c.dir)
}

func (c *Cluster) prepare(ctx context.Context, size int) error {
	certs, err := newCerts(c.dir)
	if err != nil {
		return err
	}
	var issuer *Issuer
	if c.opts.Passwordless {
		if issuer, err = newIssuer(c.dir); err != nil {
			return err
		}
	}
	for index := range size {
		if err := c.addNode(ctx, c.opts.release(index)); err != nil {
			return err
		}
	}
	epmdPort, err := c.startEPMD(ctx, c.Nodes[0].ErlangDir)
	if err != nil {
		return err
	}
	cookie := rand.Text()
	for _, node := range c.Nodes {
		node.Certs, node.Issuer, node.EPMDPort, node.OldestVersion = certs, issuer, epmdPort, c.oldestNode().Version
		if err := node.writeFiles(cookie); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) addNode(ctx context.Context, release Program) (err error) {
	b := &Broker{Version: release.Version}
	if b.Program, err = release.Find(ctx); err != nil {
		return err
	}
	if b.ErlangDir, err = findErlang(ctx, b.Program); err != nil {
		return err
	}
	node := &Node{Broker: b, cluster: c}
	err = c.ports.claim(ctx, &node.distPort, &b.AMQPPort, &b.AMQPTLSPort,
		&b.StreamPort, &b.StreamTLSPort, &b.ManagementPort, &b.ManagementTLSPort)
	if err != nil {
		return err
	}
	name := fmt.Sprint("rabbit", b.AMQPPort)
	b.NodeName, b.Dir = name+"@localhost", filepath.Join(c.dir, name)
	c.Nodes = append(c.Nodes, node)
	return nil
}

// startEPMD runs Erlang's port mapper as a child. Left to itself, Erlang would start a daemon
// that never exits.
func (c *Cluster) startEPMD(ctx context.Context, erlangDir string) (port int, err error) {
	path, err := exec.LookPath(filepath.Join(erlangDir, "epmd"))
	if err != nil {
		if path, err = exec.LookPath("epmd"); err != nil {
			return 0, err
		}
	}
	if err := c.ports.claim(ctx, &port); err != nil {
		return 0, err
	}
	c.epmd, err = startProcess(c.dir, serverEnv(c.dir, path), path, "-address", Host, "-port", strconv.Itoa(port))
	if err != nil {
		return 0, err
	}
	return port, c.epmd.await(ctx, func(ctx context.Context) error { return accepts(ctx, port) })
}
