package archive

import (
	"bytes"
	"io"
	"testing"

	"github.com/klauspost/compress/zstd"

	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

func TestTheQuickWayIsTakenOnlyWhereItIsAsSmall(t *testing.T) {
	t.Parallel()
	var (
		random = storagetest.Bytes(1, blockBytes)
		// No short frame sees these repeats.
		farRepeats = bytes.Repeat(random[:2*quickFrameBytes], blockBytes/quickFrameBytes/2)
		// This shrinks in short frames too, so it shows that the data has changed.
		paddedRepeats = bytes.Repeat(append(make([]byte, quickFrameBytes), random[:quickFrameBytes]...), blockBytes/quickFrameBytes/2)
	)
	chosen, fastest := must(newZstdEncoder(zstd.SpeedDefault)), must(newZstdEncoder(zstd.SpeedFastest))
	for name, c := range map[string]struct {
		blocks [][]byte
		quick  bool
	}{
		"noise":              {[][]byte{random, random}, true},
		"far repeats":        {[][]byte{farRepeats, farRepeats}, false},
		"noise, then others": {[][]byte{random, paddedRepeats, farRepeats}, false},
		"a short block":      {[][]byte{random[:blockBytes/2]}, false},
	} {
		z := &zstdFramer{chosen: chosen, fastest: fastest}
		for i, block := range c.blocks {
			frames := must(z.appendFrames(nil, block))
			if thorough := len(chosen.EncodeAll(block, nil)); len(frames) > thorough+thorough/trialTolerance {
				t.Errorf("%s: block %d has %d bytes, and the level gives %d", name, i, len(frames), thorough)
			}
			plain, done, err := decompress(zstdExtension, bytes.NewReader(frames))
			noError(t, err)
			wantEqual(t, name+" comes back", bytes.Equal(must(io.ReadAll(plain)), block), true)
			done()
		}
		wantEqual(t, name+" goes the quick way", z.winningSize.Load() > 0, c.quick)
	}
}

func TestAQueueIsTriedAgainAfterAWhile(t *testing.T) {
	t.Parallel()
	z := &zstdFramer{chosen: must(newZstdEncoder(zstd.SpeedDefault)), fastest: must(newZstdEncoder(zstd.SpeedFastest))}
	random := storagetest.Bytes(1, blockBytes)
	for range trialEvery {
		must(z.appendFrames(nil, random))
	}
	if size := len(must(z.appendFrames(nil, bytes.Repeat(random[:blockBytes/4], 4)))); size > blockBytes/2 {
		t.Errorf("four copies of a quarter block took %d bytes", size)
	}
}
