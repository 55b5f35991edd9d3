// Package display is what the executor shows a person: tables, log lines and
// progress bars, none of which lets a name from outside drive the terminal.
package display

import (
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Escape returns s as one line with no control characters.
func Escape(s string) string { return escape(s, "") }

// escape writes \uXXXX, which means the same inside a JSON string.
func escape(s, keep string) string {
	var out strings.Builder
	for _, r := range s {
		drivesTerminal := unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
		if drivesTerminal && !strings.ContainsRune(keep, r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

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
	if _, err := io.WriteString(e.w, escape(text[:end], "\n")); err != nil {
		return 0, err
	}
	return len(p), nil
}
