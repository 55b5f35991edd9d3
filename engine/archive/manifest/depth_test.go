package manifest_test

import (
	"fmt"
	"slices"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
)

func TestOnlyWholeAndEqualDepthsAreLeftOutOfADiff(t *testing.T) {
	whole := func(name string, messages, unseen int64) manifest.Queue {
		return manifest.Queue{Name: name, Status: manifest.Captured, MessageCount: messages, UnseenMessages: unseen}
	}
	unread := manifest.Queue{Name: "unread", Status: manifest.Unread}
	before := []manifest.Queue{whole("same", 5, 1), whole("grown", 1, 0), whole("gone", 9, 0), whole("held", 0, 0), unread}
	after := []manifest.Queue{whole("same", 5, 1), whole("grown", 3, 0), whole("held", 0, 4), unread, {Name: "exclusive", Status: manifest.Skipped}}
	var got []string
	for _, change := range manifest.DiffDepths(&manifest.Manifest{Queues: before}, &manifest.Manifest{Queues: after}) {
		got = append(got, fmt.Sprint(change.Name, " ", change.Growth()))
	}
	if want := []string{"gone -9", "grown 2", "held 0", "unread 0"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
