// Package display writes the executor's log lines and progress bars. It escapes
// names, so that a name cannot send control sequences to the terminal.
package display

import (
	"io"
	"unicode/utf8"

	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// Escaping returns a writer that passes on text or JSON with every control
// character but the newline escaped.
func Escaping(w io.Writer) io.Writer { return &escapingWriter{w: w} }

type escapingWriter struct {
	w io.Writer
	// partial is the start of a character that the next write completes.
	partial string
}

func (e *escapingWriter) Write(p []byte) (int, error) {
	text := e.partial + string(p)
	end := len(text)
	for start := max(0, end-utf8.UTFMax); start < end; start++ {
		if !utf8.FullRuneInString(text[start:]) {
			end = start
		}
	}
	e.partial = text[end:]
	if _, err := io.WriteString(e.w, terminal.EscapeLines(text[:end])); err != nil {
		return 0, err
	}
	return len(p), nil
}
