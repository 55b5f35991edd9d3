package terminal

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTableAlignsWideAndEscapedNames(t *testing.T) {
	var page Page
	page.Table([][]string{{"QUEUE", "MESSAGES"}, {"注文", Number(1234)}, {"a\nb", "7"}}, 1)
	want := "QUEUE     MESSAGES\n注文         1,234\na\\u000ab         7\n"
	if diff := cmp.Diff(want, page.text.String()); diff != "" {
		t.Error(diff)
	}
}
