package display

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// NewLogHandler returns a handler of plain lines: the time in the given layout,
// the level, the message, then the attributes as slog's text handler has them.
func NewLogHandler(w io.Writer, level slog.Level, timeLayout string) slog.Handler {
	return &logHandler{w: w, level: level, timeLayout: timeLayout, scope: func(h slog.Handler) slog.Handler { return h }}
}

type logHandler struct {
	w          io.Writer
	level      slog.Level
	timeLayout string
	// scope gives a handler the groups and attributes of this one.
	scope func(slog.Handler) slog.Handler
}

func (h *logHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }

func (h *logHandler) Handle(ctx context.Context, r slog.Record) error {
	var attrs bytes.Buffer
	var prose string
	replace := func(groups []string, attr slog.Attr) slog.Attr {
		// These may end in a command to paste, so they go last and unquoted.
		if attr.Key == "reason" || attr.Key == "cause" {
			prose += fmt.Sprintf("  %s: %s", attr.Key, terminal.Escape(attr.Value.String()))
			return slog.Attr{}
		}
		return dropBuiltIn(groups, attr)
	}
	if err := h.scope(slog.NewTextHandler(&attrs, &slog.HandlerOptions{ReplaceAttr: replace})).Handle(ctx, r); err != nil {
		return err
	}
	line := fmt.Sprintf("%s %-5s %s  %s", r.Time.Format(h.timeLayout), r.Level, terminal.Escape(r.Message), &attrs)
	_, err := io.WriteString(h.w, strings.TrimSpace(line)+prose+"\n")
	return err
}

func dropBuiltIn(groups []string, attr slog.Attr) slog.Attr {
	if len(groups) == 0 && (attr.Key == slog.TimeKey || attr.Key == slog.LevelKey || attr.Key == slog.MessageKey) {
		return slog.Attr{}
	}
	return attr
}

func (h *logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	child := *h
	child.scope = func(base slog.Handler) slog.Handler { return h.scope(base).WithAttrs(attrs) }
	return &child
}

func (h *logHandler) WithGroup(name string) slog.Handler {
	child := *h
	child.scope = func(base slog.Handler) slog.Handler { return h.scope(base).WithGroup(name) }
	return &child
}
