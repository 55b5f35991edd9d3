package provider

import (
	"io"
	"strings"
)

// pageText returns what write writes, for an attribute that a person reads.
func pageText(write func(io.Writer) error) string {
	var text strings.Builder
	_ = write(&text) // A strings.Builder never fails.
	return inHCL(text.String())
}
