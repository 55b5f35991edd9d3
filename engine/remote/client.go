package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/event"
)

const (
	helloTimeout = 30 * time.Second
	// A wrapper script's other children may keep its pipes open after it exits.
	pipeTimeout = time.Second
	stderrLimit = 4 << 10
)

// Executor names the program that runs calls.
type Executor struct {
	// Path is a file's path, or a name to find in PATH.
	Path string
}

// process is a running executor.
type process struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout io.ReadCloser
	// lines decodes stdout.
	lines  *json.Decoder
	stderr limitedBuffer
}

func (e Executor) run(ctx context.Context, req request, observer event.Observer) (*outcome, error) {
	p, err := e.start(ctx)
	if err != nil {
		return nil, fmt.Errorf("could not start the executor %s: %w. Install rabbitmq-backup, or correct executor.path", e.Path, err)
	}
	if err := p.readHello(ctx); err != nil {
		p.kill()
		_ = p.wait() // It was killed, or has already said what is wrong.
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, fmt.Errorf("executor %s is not compatible with provider %s: %w. Install the rabbitmq-backup of the same release%s",
			e.Path, engine.Version, err, p.stderr.quote())
	}
	end, err := p.sendAndWait(ctx, req, observer)
	if err != nil {
		_ = p.stdout.Close() // Output that nobody reads would keep it from exiting.
		err = errors.Join(p.wait(), err)
		return nil, fmt.Errorf("executor %s ended without a result: %w. Check whether it crashed or was killed, then run Terraform again%s", e.Path, err, p.stderr.quote())
	}
	_ = p.wait() // The outcome says how the call went.
	return end, nil
}

func (e Executor) start(ctx context.Context) (*process, error) {
	// A job is stopped by closing stdin, never by a kill.
	cmd := exec.CommandContext(context.WithoutCancel(ctx), e.Path, "serve") //nolint:gosec // The user names the program.
	p := &process{cmd: cmd}
	cmd.Stderr, cmd.SysProcAttr, cmd.WaitDelay = &p.stderr, ownProcessGroup(), pipeTimeout
	var err error
	if p.stdout, err = cmd.StdoutPipe(); err != nil {
		return nil, err
	}
	if p.stdin, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	p.lines = json.NewDecoder(p.stdout)
	return p, cmd.Start()
}

// kill kills a program that has not been given a job.
func (p *process) kill() { _, _ = p.cmd.Process.Kill(), p.stdout.Close() }

// readHello checks that the program is a compatible executor, before any secret is sent.
func (p *process) readHello(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	keep := context.AfterFunc(ctx, p.kill)
	var h hello
	err := p.lines.Decode(&h)
	switch {
	case !keep() || err != nil || h.Protocol == 0:
		return errors.New("the program does not answer the serve command")
	case h.Protocol != protocolVersion:
		return fmt.Errorf("the executor is version %s and uses protocol %d, not %d", h.Version, h.Protocol, protocolVersion)
	}
	return nil
}

func (p *process) sendAndWait(ctx context.Context, req request, observer event.Observer) (*outcome, error) {
	if err := json.NewEncoder(p.stdin).Encode(req); err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = p.stdin.Close() })()
	for {
		var m message
		if err := p.lines.Decode(&m); err != nil {
			return nil, err
		}
		switch {
		case m.Outcome != nil:
			return m.Outcome, nil
		case m.Event != nil:
			observer.Emit(*m.Event)
		case m.Log != nil:
			forwardLog(ctx, observer.Log(), m.Log)
		}
	}
}

func (p *process) wait() error {
	_ = p.stdin.Close() // It may be closed already.
	return p.cmd.Wait()
}

// forwardLog logs a record that the executor logged.
func forwardLog(ctx context.Context, logger *slog.Logger, encoded json.RawMessage) {
	var record struct {
		Level   slog.Level `json:"level"`
		Message string     `json:"msg"`
	}
	var fields map[string]any
	if err := errors.Join(json.Unmarshal(encoded, &record), json.Unmarshal(encoded, &fields)); err != nil {
		logger.WarnContext(ctx, "could not read a log record from the executor", "error", err)
		return
	}
	var attrs []slog.Attr
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if key != slog.TimeKey && key != slog.LevelKey && key != slog.MessageKey {
			attrs = append(attrs, slog.Any(key, fields[key]))
		}
	}
	logger.LogAttrs(ctx, record.Level, record.Message, attrs...)
}

// limitedBuffer keeps the start of what is written to it, where a crash names its cause.
type limitedBuffer struct{ text []byte }

func (h *limitedBuffer) Write(p []byte) (int, error) {
	h.text = append(h.text, p[:min(len(p), stderrLimit-len(h.text))]...)
	return len(p), nil
}

func (h *limitedBuffer) quote() string {
	if text := strings.TrimSpace(string(h.text)); text != "" {
		return "\nThe executor printed:\n" + text
	}
	return ""
}
