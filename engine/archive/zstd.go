package archive

import (
	"sync/atomic"

	"github.com/klauspost/compress/zstd"
)

const (
	// strongEncoders is how many encoders run at the highest levels, where
	// each has tens of megabytes of tables.
	strongEncoders = 2

	// One block in trialEvery is compressed at both levels.
	trialEvery = 128
	// The fastest level wins a trial if it comes within 1 in trialTolerance of the other's size.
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
		zstd.WithWindowSize(blockBytes), // Before the level, which would else halve the fastest one's blocks.
		zstd.WithEncoderLevel(speed),
		zstd.WithEncoderConcurrency(concurrency),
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
		return (&zstdFramer{chosen: chosen, fastest: fastest}).appendFrame
	}}, err
}

// zstdFramer gives one queue the size of the chosen level in the least time. A
// thorough search finds nothing more in noise, or among ids and numbers, so the
// fastest level stands in for as long as trials show it to do as well.
type zstdFramer struct {
	chosen, fastest *zstd.Encoder
	blocks          atomic.Int64
	// winningSize is the fastest level's frame in the last trial, or noWin.
	winningSize atomic.Int64
}

const noWin = 0

func (z *zstdFramer) appendFrame(dst, block []byte) ([]byte, error) {
	if len(block) < blockBytes {
		return z.chosen.EncodeAll(block, dst), nil
	}
	earlier := z.blocks.Add(1) - 1
	due, expected := earlier%trialEvery == 0, int(z.winningSize.Load())
	if !due && expected == noWin {
		return z.chosen.EncodeAll(block, dst), nil
	}
	quick := z.fastest.EncodeAll(block, dst)
	size := len(quick) - len(dst)
	if !due && max(size-expected, expected-size) <= expected/driftTolerance {
		return quick, nil
	}

	thorough := z.chosen.EncodeAll(block, nil)
	if size > len(thorough)+len(thorough)/trialTolerance {
		z.winningSize.Store(noWin)
		return append(dst, thorough...), nil
	}
	z.winningSize.Store(int64(size))
	return quick, nil
}
