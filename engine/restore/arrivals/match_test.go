package arrivals

import (
	"math/rand/v2"
	"slices"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/restore/readback"
)

func digests(letters string) (all []uint64) {
	for _, letter := range letters {
		all = append(all, uint64(letter))
	}
	return all
}

func TestOnlyMessagesThatAreThereAreSkipped(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		backup, queue                    string
		existing, confirmed, redelivered int64
		appended, reordered              bool

		want  int64
		doubt string
	}{
		"nothing more":                  {backup: "abcdef", queue: "ab", confirmed: 2, want: 2},
		"more":                          {backup: "abcdef", queue: "abcd", confirmed: 2, want: 4},
		"all":                           {backup: "abcd", queue: "abcd", want: 4},
		"another publisher":             {backup: "abcdef", queue: "aXbcYZ", confirmed: 1, want: 3},
		"only another publisher":        {backup: "abcdef", queue: "XY", doubt: doubtForeign},
		"another restore":               {backup: "abcd", queue: "ababcd", confirmed: 1, want: 1, doubt: doubtCopies},
		"more than can be sent":         {backup: "abcdef", queue: "abcdef", confirmed: 1, want: 1, doubt: doubtCopies},
		"priorities":                    {backup: "abcdef", queue: "dbac", confirmed: 1, reordered: true, want: 4},
		"the head is gone":              {backup: "abcdef", queue: "bcd", confirmed: 2, want: 4},
		"the urgent ones are gone":      {backup: "abcdef", queue: "ac", confirmed: 2, reordered: true, want: 3, doubt: doubtRemoved},
		"all are gone":                  {backup: "abcdef", queue: "XYZ", confirmed: 2, want: 2, doubt: doubtRemoved},
		"an unconfirmed one is gone":    {backup: "abcdef", queue: "de", confirmed: 2, want: 2, doubt: doubtGap},
		"one was refused":               {backup: "abcdef", queue: "abce", confirmed: 2, want: 2, doubt: doubtGap},
		"a publisher of the same":       {backup: "abcdef", queue: "abec", confirmed: 2, want: 2, doubt: doubtGap},
		"the next among others":         {backup: "abcdef", queue: "abcXdY", confirmed: 2, want: 3, doubt: doubtIdentical},
		"the first among others":        {backup: "abcdef", queue: "Xa", doubt: doubtIdentical},
		"identical":                     {backup: "aaaaaa", queue: "aaaa", confirmed: 2, want: 2, doubt: doubtIdentical},
		"identical before another":      {backup: "aaabaa", queue: "aaaba", confirmed: 1, want: 4, doubt: doubtIdentical},
		"one of identical was lost":     {backup: "aaabaa", queue: "aab", confirmed: 1, want: 1, doubt: doubtGap},
		"appended":                      {backup: "abcd", queue: "abcdabc", appended: true, existing: 4, confirmed: 1, redelivered: 4, want: 3},
		"appended nothing":              {backup: "abcd", queue: "abcd", appended: true, existing: 4},
		"appended, and some consumed":   {backup: "abcd", queue: "cdabc", appended: true, existing: 4, confirmed: 1, want: 1, doubt: doubtOlder},
		"appended among priorities":     {backup: "ab", queue: "Xa", appended: true, existing: 1, reordered: true, doubt: doubtOlder},
		"held ones came back":           {backup: "abcd", queue: "abcd", appended: true, confirmed: 1, redelivered: 4, want: 1, doubt: doubtOlder},
		"held ones shifted the older":   {backup: "ab", queue: "XYab", appended: true, existing: 2, redelivered: 2, doubt: doubtOlder},
		"shifted onto a repeated first": {backup: "aba", queue: "XYaba", appended: true, existing: 2, confirmed: 1, redelivered: 2, want: 1, doubt: doubtOlder},
		"shifted behind the job's":      {backup: "abc", queue: "abcab", appended: true, existing: 2, confirmed: 2, redelivered: 1, want: 2, doubt: doubtOlder},
	} {
		got, doubt := evidence{
			Contents: readback.Contents{Expected: digests(c.backup), Found: digests(c.queue), Reordered: c.reordered, Redelivered: c.redelivered},
			existing: c.existing, confirmed: c.confirmed, inDoubt: 4, byPosition: c.appended,
		}.arrived()
		if got != c.want || doubt != c.doubt {
			t.Errorf("%s: %d arrived with doubt %q, want %d and %q", name, got, doubt, c.want, c.doubt)
		}
	}
}

func TestARotatedQueueIsNoticed(t *testing.T) {
	t.Parallel()
	for queue, want := range map[string]bool{"": false, "abc": false, "bc": false, "Xabc": false, "cab": true} {
		e := evidence{Contents: readback.Contents{Expected: digests("abcd"), Found: digests(queue)}}
		if got := e.isRotated(); got != want {
			t.Errorf("%q is rotated: %v, want %v", queue, got, want)
		}
	}
}

// Each case is a history of one queue, from few enough letters that messages often look alike.
func TestNoHistorySkipsAMessageThatWasNotSent(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(most int) []uint64 {
		letters := make([]uint64, random.IntN(most+1))
		for i := range letters {
			letters[i] = random.Uint64N(3)
		}
		return letters
	}
	recognized := 0
	for range 100_000 {
		backup := append(draw(5), 0)
		sent := random.IntN(len(backup) + 1)
		e := evidence{confirmed: int64(random.IntN(sent + 1)), inDoubt: int64(len(backup)), byPosition: random.IntN(2) == 0}
		var held, older []uint64
		if e.byPosition {
			before := slices.Concat(draw(2), backup[:random.IntN(len(backup)+1)])
			split := random.IntN(len(before) + 1)
			held, older = before[:split*random.IntN(2)], before[split:]
		}
		queue := slices.Concat(held, older, backup[:sent])
		for _, other := range draw(3) {
			// A copy of a message that has no twin in the backup is that message, for all that anyone can tell.
			if newMultiset(backup).count(other) != 1 {
				queue = slices.Insert(queue, len(queue)-random.IntN(len(queue)-len(held)-len(older)+1), other)
			}
		}
		gone := random.IntN(len(queue)+1) * random.IntN(2)
		e.existing = int64(len(older))
		e.Contents = readback.Contents{Expected: backup, Found: queue[gone:], Redelivered: int64(max(0, len(held)-gone))}
		count, _ := e.arrived()
		if count < e.confirmed || count > int64(sent) {
			t.Fatalf("%d are skipped, and %d were sent: %+v", count, sent, e)
		} else if count > e.confirmed {
			recognized++
		}
	}
	if recognized == 0 {
		t.Error("no history had a message recognized")
	}
}
