package provider

import (
	"context"
	"log/slog"
	"slices"

	"github.com/hashicorp/terraform-plugin-log/tflog"
)

// logBridge writes the engine's logs to Terraform's.
type logBridge struct {
	// ctx holds tflog's logger; the engine logs without a context.
	ctx   context.Context
	attrs []slog.Attr
}

func (b *logBridge) Enabled(context.Context, slog.Level) bool { return true }

func (b *logBridge) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &logBridge{ctx: b.ctx, attrs: slices.Concat(b.attrs, attrs)}
}

func (b *logBridge) WithGroup(string) slog.Handler { return b }

func (b *logBridge) Handle(_ context.Context, record slog.Record) error {
	record = record.Clone()
	record.AddAttrs(b.attrs...)
	fields := make(map[string]any, record.NumAttrs())
	for attr := range record.Attrs {
		// As text, so that a secret prints as it means to and not as JSON.
		fields[attr.Key] = attr.Value.Resolve().String()
	}
	log := tflog.Debug
	switch {
	case record.Level >= slog.LevelError:
		log = tflog.Error
	case record.Level >= slog.LevelWarn:
		log = tflog.Warn
	case record.Level >= slog.LevelInfo:
		log = tflog.Info
	}
	log(b.ctx, record.Message, fields)
	return nil
}
