package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/terminal"
	"terraform-provider-rabbitmqbackup/executor/display"
)

const progressLogInterval = 10 * time.Second

// console is where a command's results, logs and progress go.
type console struct {
	stdout, stderr *os.File
	// logs is stderr, or the space above the progress bars while they show.
	logs io.Writer

	verbose   bool
	logFormat format
	// wording is applied to errors and to logs in text.
	wording wording
}

func newConsole(stdout, stderr *os.File) *console {
	return &console{stdout: stdout, stderr: stderr, logs: stderr, logFormat: formatText}
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func (c *console) showsBars() bool {
	return c.logFormat == formatText && isTerminal(c.stderr) && os.Getenv("TERM") != "dumb"
}

// sharesScreen reports whether a result of that format appears on the same terminal,
// or in the same file or pipe, as the logs and errors, so that nothing needs to be shown twice.
func (c *console) sharesScreen(result format) bool {
	return result == formatText && (isTerminal(c.stdout) && isTerminal(c.stderr) || sameFile(c.stdout, c.stderr))
}

func sameFile(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func (c *console) detail() terminal.Detail {
	if c.verbose {
		return terminal.Full
	}
	return terminal.Brief
}

// rawResults is stdout for JSON in bulk, which is escaped only for a terminal.
func (c *console) rawResults() io.Writer {
	if isTerminal(c.stdout) {
		return display.Escaping(c.stdout)
	}
	return c.stdout
}

func (c *console) log() *slog.Logger {
	level := slog.LevelInfo
	if c.verbose {
		level = slog.LevelDebug
	}
	switch {
	case c.logFormat == formatJSON:
		return slog.New(slog.NewJSONHandler(display.Escaping(c.logs), &slog.HandlerOptions{Level: level}))
	case isTerminal(c.stderr):
		return slog.New(display.NewLogHandler(c.wording.writer(c.logs), level, time.TimeOnly))
	}
	return slog.New(display.NewLogHandler(c.wording.writer(c.logs), level, time.RFC3339))
}

// showProgress draws bars on a terminal, and otherwise logs a line at intervals.
func (c *console) showProgress(progress *event.Progress) (stop func()) {
	if c.showsBars() {
		var stopBars func()
		c.logs, stopBars = display.ShowBars(progress, c.stderr)
		return func() {
			stopBars()
			c.logs = c.stderr
		}
	}
	log := c.log()
	ctx, stop := context.WithCancel(context.Background())
	go progress.Report(ctx, progressLogInterval, func(totals event.Totals) {
		if summary := display.Summary(totals); summary != "" {
			log.Info(summary)
		}
	})
	return stop
}

func (c *console) reportError(err error) {
	message := c.wording.apply(err.Error())
	if c.logFormat == formatJSON {
		c.log().Error(message, "exit_code", exitCode(err))
		return
	}
	label := "Error"
	if errors.Is(err, errPartial) {
		label = "Warning"
	}
	// If stderr fails, there is no other place to report that.
	_, _ = fmt.Fprintf(display.Escaping(c.stderr), "%s: %s\n", label, strings.ReplaceAll(message, "\n", "\n  "))
}
