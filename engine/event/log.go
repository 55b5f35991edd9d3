package event

import (
	"context"
	"log/slog"
	"slices"
)

// NewLogHandler returns a handler that passes each record of at least that level
// to write, with the logger's attributes first. Groups are ignored, because the
// engine uses none.
func NewLogHandler(level slog.Level, write func(slog.Record) error) slog.Handler {
	return logHandler{level: level, write: write}
}

type logHandler struct {
	level slog.Level
	attrs []slog.Attr
	write func(slog.Record) error
}

func (h logHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }

func (h logHandler) WithGroup(string) slog.Handler { return h }

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.attrs = slices.Concat(h.attrs, attrs)
	return h
}

func (h logHandler) Handle(_ context.Context, r slog.Record) error {
	whole := slog.NewRecord(r.Time, r.Level, r.Message, r.PC)
	whole.AddAttrs(slices.AppendSeq(slices.Clip(h.attrs), r.Attrs)...)
	return h.write(whole)
}
