// Package terminal keeps names from outside harmless where a person reads them,
// and whole in the commands that a person pastes.
package terminal

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Escape returns s as one line with no control characters.
func Escape(s string) string { return escape(s, "") }

// EscapeLines is [Escape] for text whose newlines are wanted.
func EscapeLines(s string) string { return escape(s, "\n") }

// escape writes \uXXXX, which means the same inside a JSON string.
func escape(s, keep string) string {
	var out strings.Builder
	for _, r := range s {
		if isControl(r) && !strings.ContainsRune(keep, r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func isControl(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Quote returns s as one word of a POSIX shell. [Escape] leaves the word as it is.
func Quote(s string) string {
	switch {
	case utf8.ValidString(s) && !strings.ContainsFunc(s, isControl):
		return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
	case strings.HasSuffix(s, "\n"):
		// A command substitution would drop the newline. Only dash lacks this form.
		return "$'" + octal(s) + "'"
	default:
		return `"$(printf '` + octal(s) + `')"`
	}
}

// octal escapes every byte but ASCII letters and digits.
func octal(s string) string {
	var out strings.Builder
	for _, b := range []byte(s) {
		if r := rune(b); r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
			out.WriteByte(b)
		} else {
			fmt.Fprintf(&out, `\%03o`, b)
		}
	}
	return out.String()
}
