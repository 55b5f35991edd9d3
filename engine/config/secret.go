package config

import "log/slog"

const redacted = "[redacted]"

// Secret is text that is redacted when it is printed or logged. It does marshal to JSON, because
// that is how a job reaches an executor process.
type Secret string

// Reveal returns the text, for the one call that must present it.
func (s Secret) Reveal() string { return string(s) }

// String hides the text from fmt's verbs.
func (Secret) String() string { return redacted }

// GoString hides the text from %#v.
func (Secret) GoString() string { return redacted }

// LogValue hides the text from slog.
func (Secret) LogValue() slog.Value { return slog.StringValue(redacted) }
