package archive

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"

	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

func newTestFramer() *zstdFramer {
	return &zstdFramer{chosen: must(newZstdEncoder(zstd.SpeedDefault)), fastest: must(newZstdEncoder(zstd.SpeedFastest))}
}

// prose is drawn from so many phrases that a thorough search pays.
func prose() []byte {
	random := rand.New(rand.NewPCG(1, 1))
	var text []byte
	for len(text) < blockBytes {
		text = fmt.Appendf(text, "the order %x is late; ", rand.NewPCG(random.Uint64N(20_000), 0).Uint64())
	}
	return text[:blockBytes]
}

func TestTheFastestLevelStandsInOnlyWhereItIsAsSmall(t *testing.T) {
	t.Parallel()
	random := storagetest.Bytes(1, blockBytes)
	attachments := bytes.Repeat(random[:100<<10], 11)[:blockBytes]
	for name, c := range map[string]struct {
		blocks   [][]byte
		standsIn bool
	}{
		"noise":                    {[][]byte{random, random}, true},
		"prose":                    {[][]byte{prose(), prose()}, false},
		"noise, then prose":        {[][]byte{random, prose(), prose()}, false},
		"noise, then many of one":  {[][]byte{random, attachments, attachments}, false},
		"a block that is not full": {[][]byte{random[:blockBytes/2]}, false},
	} {
		z := newTestFramer()
		for i, block := range c.blocks {
			frame := must(z.appendFrame(nil, block))
			if thorough := len(z.chosen.EncodeAll(block, nil)); len(frame) > thorough+thorough/trialTolerance {
				t.Errorf("%s: block %d has %d bytes, and the level gives %d", name, i, len(frame), thorough)
			}
			plain, done, err := decompress(zstdExtension, bytes.NewReader(frame))
			noError(t, err)
			wantEqual(t, name+" comes back", bytes.Equal(must(io.ReadAll(plain)), block), true)
			done()
		}
		wantEqual(t, name+": the fastest level stands in", z.winningSize.Load() != noWin, c.standsIn)
	}
}

func TestAQueueIsTriedAgainAfterAWhile(t *testing.T) {
	t.Parallel()
	z := newTestFramer()
	for _, block := range append([][]byte{prose()}, slices.Repeat([][]byte{storagetest.Bytes(1, blockBytes)}, trialEvery)...) {
		wantEqual(t, "before the second trial", z.winningSize.Load(), noWin)
		must(z.appendFrame(nil, block))
	}
	wantEqual(t, "the fastest level stands in", z.winningSize.Load() != noWin, true)
}
