package segment

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

// must is for steps that only set a test up.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newTestChooser() *zstdLevelChooser {
	return &zstdLevelChooser{chosen: must(newZstdEncoder(zstd.SpeedDefault)), fastest: must(newZstdEncoder(zstd.SpeedFastest))}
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

func TestTheFastestLevelIsUsedOnlyWhereItIsAsSmall(t *testing.T) {
	t.Parallel()
	random := storagetest.Bytes(1, blockBytes)
	attachments := bytes.Repeat(random[:100<<10], 11)[:blockBytes]
	for name, c := range map[string]struct {
		blocks      [][]byte
		usesFastest bool
	}{
		"noise":                    {[][]byte{random, random}, true},
		"prose":                    {[][]byte{prose(), prose()}, false},
		"noise, then prose":        {[][]byte{random, prose(), prose()}, false},
		"noise, then many of one":  {[][]byte{random, attachments, attachments}, false},
		"a block that is not full": {[][]byte{random[:blockBytes/2]}, false},
	} {
		z := newTestChooser()
		for i, block := range c.blocks {
			frame := must(z.appendFrame(nil, block))
			if thorough := len(z.chosen.EncodeAll(block, nil)); len(frame) > thorough+thorough/trialTolerance {
				t.Errorf("%s: block %d has %d bytes, and the level gives %d", name, i, len(frame), thorough)
			}
			plain, done, err := decompress(manifest.ZstdExtension, bytes.NewReader(frame))
			if !bytes.Equal(must(io.ReadAll(must(plain, err))), block) {
				t.Errorf("%s: block %d has changed", name, i)
			}
			done()
		}
		if got := z.fastestSize.Load() != useChosen; got != c.usesFastest {
			t.Errorf("%s: the fastest level is used: %v", name, got)
		}
	}
}

func TestAQueueIsTriedAgainAfterAWhile(t *testing.T) {
	t.Parallel()
	z := newTestChooser()
	for _, block := range append([][]byte{prose()}, slices.Repeat([][]byte{storagetest.Bytes(1, blockBytes)}, trialEvery)...) {
		if z.fastestSize.Load() != useChosen {
			t.Fatal("the fastest level is used before the second trial")
		}
		must(z.appendFrame(nil, block))
	}
	if z.fastestSize.Load() == useChosen {
		t.Error("the fastest level is not used after the second trial")
	}
}
