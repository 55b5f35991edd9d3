package timeline

import (
	"strings"
	"testing"
	"unicode"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
)

// messagesOf makes a message of each letter. A capital has a high priority.
func messagesOf(letters string, at int64) (messages []*message.Message) {
	for _, letter := range letters {
		var properties content.Properties
		if unicode.IsUpper(letter) {
			properties.SetOctet(content.Priority, 9)
		}
		messages = append(messages, &message.Message{
			Kind: message.FromQueue, Earliest: at, CapturedAt: at, Body: []byte(string(letter)), Properties: properties.Append(nil),
		})
	}
	return messages
}

func TestAnArrivalIsLeftOutOnlyIfTheSnapshotIsSureToHaveIt(t *testing.T) {
	t.Parallel()
	const read = 100_000
	for name, c := range map[string]struct {
		snapshot, earlier, beforeRead, duringRead string
		added                                     string
		uncertain                                 int64
	}{
		"equal to the only old message":          {snapshot: "x", duringRead: "x", added: "x", uncertain: 1},
		"equal to the last old messages":         {snapshot: "oxy", duringRead: "xy", added: "xy", uncertain: 2},
		"equal to one before the arrivals":       {snapshot: "xab", beforeRead: "a", duringRead: "bx", added: "x", uncertain: 1},
		"equal to an earlier arrival":            {snapshot: "ax", earlier: "ax", duringRead: "x", added: "x", uncertain: 1},
		"equal to an old one of lower priority":  {snapshot: "Ax", beforeRead: "A", duringRead: "x", added: "x", uncertain: 1},
		"behind the twin of a consumed arrival":  {snapshot: "aox", beforeRead: "a", duringRead: "x", added: "x", uncertain: 1},
		"behind an arrival from before the read": {snapshot: "oabc", beforeRead: "a", duringRead: "bcd", added: "d"},
		"behind an earlier arrival":              {snapshot: "oab", earlier: "a", duringRead: "bc", added: "c"},
		"behind an arrival of each priority":     {snapshot: "OABoab", beforeRead: "aA", duringRead: "bB"},
		"all alike":                              {snapshot: "xxxx", beforeRead: "x", duringRead: "xx", added: "xx", uncertain: 2},
	} {
		snapshot := &manifest.Queue{Protocol: manifest.OverAMQP, MessageCount: int64(len(c.snapshot)), ReadAt: &manifest.Range{First: read, Last: read + 500}}
		choice := &Choice{Basis: FromSnapshot, From: read, To: 2 * read, Snapshot: snapshot}
		records := append(append(messagesOf(c.earlier, read-2*Skew), messagesOf(c.beforeRead, read-1)...), messagesOf(c.duringRead, read+1)...)
		overlap := choice.NewOverlap()
		for _, m := range records {
			overlap.SeeRecord(m)
		}
		for _, m := range messagesOf(c.snapshot, read) {
			overlap.SeeSnapshot(m)
		}
		overlap.Remove()

		var added strings.Builder
		filter := choice.NewFilter()
		for _, m := range records {
			if filter.Takes(m) {
				added.Write(m.Body)
			}
		}
		if added.String() != c.added || choice.mayRepeat != c.uncertain {
			t.Errorf("%s: %q follows the snapshot, with %d uncertain. Want %q, with %d", name, &added, choice.mayRepeat, c.added, c.uncertain)
		}
	}
}
