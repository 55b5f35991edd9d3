package archive

import (
	"slices"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"
)

const (
	// strongEncoders is how many encoders run at the highest levels, where
	// each has tens of megabytes of tables.
	strongEncoders = 2

	// quickFrameBytes fit a core's cache, and need no history.
	quickFrameBytes = 64 << 10
	// One block in trialEvery is compressed both ways.
	trialEvery = 128
	// The quick way wins a trial if it comes within 1 in trialTolerance of the level's size.
	trialTolerance = 100
	// A block that shrinks differently, by more than 1 in driftTolerance, is tried too.
	driftTolerance = 8
)

// newZstdEncoder is cheap: an encoder builds its tables when it is first used.
func newZstdEncoder(speed zstd.EncoderLevel) (*zstd.Encoder, error) {
	concurrency := cores
	if speed >= zstd.SpeedBestCompression {
		concurrency = min(concurrency, strongEncoders)
	}
	return zstd.NewWriter(nil,
		zstd.WithEncoderLevel(speed),
		zstd.WithEncoderConcurrency(concurrency),
		zstd.WithWindowSize(blockBytes),
		zstd.WithEncoderCRC(false), // The manifest's SHA-256 covers every byte.
	)
}

func newZstdCompressor(level int) (compressor, error) {
	fastest, err := newZstdEncoder(zstd.SpeedFastest)
	if err != nil {
		return compressor{}, err
	}
	chosen, err := newZstdEncoder(zstd.EncoderLevelFromZstd(level))
	return compressor{extension: zstdExtension, newFramer: func() framer {
		return (&zstdFramer{chosen: chosen, fastest: fastest}).appendFrames
	}}, err
}

// zstdFramer gives one queue the size of the chosen level in the least time. A
// thorough search finds nothing more in noise, or among ids and numbers, so short
// frames at the fastest level stand in for as long as trials show them to do as well.
type zstdFramer struct {
	chosen, fastest *zstd.Encoder
	blocks          atomic.Int64
	// winningSize is what the quick way made of the last trial's block, or 0 if it lost.
	winningSize atomic.Int64
}

func (z *zstdFramer) appendFrames(dst, block []byte) ([]byte, error) {
	if len(block) < blockBytes {
		return z.chosen.EncodeAll(block, dst), nil
	}
	due, expected := z.blocks.Add(1)%trialEvery == 1, int(z.winningSize.Load())
	if !due && expected == 0 {
		return z.chosen.EncodeAll(block, dst), nil
	}
	quick := dst
	for part := range slices.Chunk(block, quickFrameBytes) {
		quick = z.fastest.EncodeAll(part, quick)
	}
	size := len(quick) - len(dst)
	if !due && max(size-expected, expected-size) <= expected/driftTolerance {
		return quick, nil
	}

	thorough := z.chosen.EncodeAll(block, nil)
	if size > len(thorough)+len(thorough)/trialTolerance {
		z.winningSize.Store(0)
		return append(dst, thorough...), nil
	}
	z.winningSize.Store(int64(size))
	return quick, nil
}
