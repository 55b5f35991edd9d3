package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os/signal"
	"slices"
	"sync"
	"syscall"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

// Serve is the executor's end: it answers one call. The call is stopped, as by
// an interrupt, when stdin closes. Its failure goes to the caller, not to the
// returned error.
func Serve(ctx context.Context, stdin io.Reader, stdout io.Writer) error {
	// Writing to a caller that has died must not kill a job that holds messages.
	signal.Ignore(syscall.SIGPIPE)
	return serve(ctx, served, stdin, stdout)
}

func serve(ctx context.Context, calls []handler, stdin io.Reader, stdout io.Writer) error {
	if err := json.NewEncoder(stdout).Encode(hello{Protocol: protocolVersion, Version: engine.Version}); err != nil {
		return fmt.Errorf("could not answer the Terraform provider, so no job was started: %w. Run Terraform again", err)
	}
	var req request
	if err := json.NewDecoder(stdin).Decode(&req); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return fmt.Errorf("could not read a request from stdin: %w. The serve command is only for the Terraform provider", err)
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		defer stop()
		_, _ = io.Copy(io.Discard, stdin) // However it ends, the caller has gone.
	}()

	out := &outbox{changed: wait.NewSignal()}
	go func() {
		result, err := answer(ctx, calls, req, event.Observer{
			Logger:  slog.New(slog.NewJSONHandler(out, &slog.HandlerOptions{Level: slog.LevelDebug})),
			OnEvent: func(e event.Event) { out.send(message{Event: &e}) },
		})
		out.send(message{Outcome: &outcome{Result: result, Failure: newFailure(err)}})
	}()
	if err := out.drain(json.NewEncoder(stdout)); err != nil {
		return fmt.Errorf("could not send the result to the provider: %w", err)
	}
	return nil
}

func answer(ctx context.Context, calls []handler, req request, observer event.Observer) (json.RawMessage, error) {
	i := slices.IndexFunc(calls, func(h handler) bool { return h.callName() == req.Call })
	if i < 0 {
		return nil, incompatibleRequest(fmt.Errorf("unknown call %q", req.Call))
	}
	return calls[i].handle(ctx, req.Argument, observer)
}

func incompatibleRequest(cause error) error {
	return fmt.Errorf("executor %s does not understand the request (%w). Install the executor of the provider's release",
		engine.Version, cause)
}

// outbox writes messages in order without ever blocking a sender, because a
// job that holds a queue's messages must not wait for a slow reader.
type outbox struct {
	changed wait.Signal
	mu      sync.Mutex
	pending []message
}

func (o *outbox) send(m message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pending = append(o.pending, m)
	o.changed.Send()
}

// Write sends one log record.
func (o *outbox) Write(record []byte) (int, error) {
	o.send(message{Log: bytes.Clone(record)})
	return len(record), nil
}

// drain returns after the outcome. It goes on after a failed write, so that the job can stop safely.
func (o *outbox) drain(encoder *json.Encoder) (err error) {
	for {
		<-o.changed
		o.mu.Lock()
		batch := o.pending
		o.pending = nil
		o.mu.Unlock()
		for _, m := range batch {
			if err == nil {
				err = encoder.Encode(m)
			}
			if m.Outcome != nil {
				return err
			}
		}
	}
}
