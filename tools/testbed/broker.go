package testbed

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// The administrator of every broker. The password is unlike any other text, so that a test can
// search for it in output and state.
const (
	Username = "admin"
	Password = "pw-7c1e9b-testbed"
)

// A Broker is the address of a running RabbitMQ node, which another process may own.
type Broker struct {
	Version  string
	NodeName string
	Certs    Certs

	AMQPPort, AMQPTLSPort             int
	StreamPort, StreamTLSPort         int
	ManagementPort, ManagementTLSPort int

	// Dir holds the node's configuration, data and log.
	Dir string
	// Program is the path of rabbitmq-server.
	Program  string
	EPMDPort int
}

// AMQPURL returns the administrator's URL for vhost.
func (b *Broker) AMQPURL(vhost string) string {
	return URL("amqp", Username, Password, b.AMQPPort, vhost)
}

// AMQPTLSURL returns the administrator's URL for vhost on the TLS listener.
func (b *Broker) AMQPTLSURL(vhost string) string {
	return URL("amqps", Username, Password, b.AMQPTLSPort, vhost)
}

// ManagementURL returns the base URL of the management API, without credentials.
func (b *Broker) ManagementURL() string { return "http://" + Addr(b.ManagementPort) }

// ManagementTLSURL is [Broker.ManagementURL] on the TLS listener.
func (b *Broker) ManagementTLSURL() string { return "https://" + Addr(b.ManagementTLSPort) }

// URL builds a broker URL for any user and loopback port, such as a proxy's.
func URL(scheme, username, password string, port int, vhost string) string {
	return fmt.Sprintf("%s://%s@%s/%s", scheme, url.UserPassword(username, password), Addr(port), url.PathEscape(vhost))
}

// Dial connects to vhost as the administrator, without heartbeats, which a busy machine can miss.
func (b *Broker) Dial(vhost string) (*amqp.Connection, error) {
	return amqp.DialConfig(b.AMQPURL(vhost)+"?heartbeat=0", amqp.Config{Dial: amqp.DefaultDial(Patience)})
}

// Path joins the parts of a management API path, escaping each.
func Path(parts ...string) string {
	var path strings.Builder
	for _, part := range parts {
		path.WriteString("/" + url.PathEscape(part))
	}
	return path.String()
}

// A StatusError is a refusal by the management API.
type StatusError struct {
	Status int
	Body   string
}

func (e *StatusError) Error() string { return fmt.Sprintf("status %d: %s", e.Status, e.Body) }

// Call sends a management request as the administrator; path follows "/api". The request body in
// is sent as JSON and the answer is decoded into out. Either may be nil.
func (b *Broker) Call(ctx context.Context, method, path string, in, out any) error {
	var body bytes.Buffer
	if in != nil {
		if err := json.NewEncoder(&body).Encode(in); err != nil {
			return err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, b.ManagementURL()+"/api"+path, &body)
	if err != nil {
		return err
	}
	req.SetBasicAuth(Username, Password)
	req.Header.Set("Content-Type", "application/json")
	answer, err := send(req)
	if err != nil {
		return fmt.Errorf("%s %s: %w", method, path, err)
	}
	if out == nil {
		return nil
	}
	return json.Unmarshal(answer, out)
}

func send(req *http.Request) ([]byte, error) {
	req.Close = true // A kept connection would be dead after a restart.
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode >= http.StatusMultipleChoices {
		return nil, &StatusError{Status: resp.StatusCode, Body: string(body)}
	}
	return body, err
}

// API is [Broker.Call] for tests.
func (b *Broker) API(tb testing.TB, method, path string, in, out any) {
	tb.Helper()
	ctx, cancel := patient()
	defer cancel()
	check(tb, b.Call(ctx, method, path, in, out))
}

// CreateVHost creates a vhost in which the administrator may do anything.
func (b *Broker) CreateVHost(ctx context.Context, name string) error {
	if err := b.Call(ctx, http.MethodPut, Path("vhosts", name), struct{}{}, nil); err != nil {
		return err
	}
	return b.Call(ctx, http.MethodPut, Path("permissions", name, Username), FullAccess, nil)
}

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
	return serverEnv(b.Dir, b.Program,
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
