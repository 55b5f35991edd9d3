package provider

import (
	"context"
	"log/slog"

	"github.com/hashicorp/terraform-plugin-log/tflog"

	"terraform-provider-rabbitmqbackup/engine/event"
)

// newLogger writes the engine's logs to the Terraform logger in ctx.
func newLogger(ctx context.Context) *slog.Logger {
	return slog.New(event.NewLogHandler(slog.LevelDebug, func(record slog.Record) error {
		fields := make(map[string]any, record.NumAttrs())
		for attr := range record.Attrs {
			// A secret hides its value as text, but not as JSON.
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
		log(ctx, record.Message, fields)
		return nil
	}))
}
