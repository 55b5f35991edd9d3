package display

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// NewLogHandler returns a handler of plain lines: the time in the given layout,
// the level, the message, then the attributes as slog's text handler has them.
func NewLogHandler(w io.Writer, level slog.Level, timeLayout string) slog.Handler {
	return event.NewLogHandler(level, func(r slog.Record) error {
		var attrs bytes.Buffer
		var unquoted string
		replace := func(_ []string, attr slog.Attr) slog.Attr {
			switch attr.Key {
			case "reason", "cause": // These may end in a command to paste, so they go last and unquoted.
				unquoted += fmt.Sprintf("  %s: %s", attr.Key, terminal.Escape(attr.Value.String()))
			case slog.TimeKey, slog.LevelKey, slog.MessageKey:
			default:
				return attr
			}
			return slog.Attr{}
		}
		if err := slog.NewTextHandler(&attrs, &slog.HandlerOptions{ReplaceAttr: replace}).Handle(context.Background(), r); err != nil {
			return err
		}
		line := fmt.Sprintf("%s %-5s %s  %s", r.Time.Format(timeLayout), r.Level, terminal.Escape(r.Message), &attrs)
		_, err := io.WriteString(w, strings.TrimSpace(line)+unquoted+"\n")
		return err
	})
}
