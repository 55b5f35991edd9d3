package segment

import (
	"sync/atomic"

	"github.com/klauspost/compress/zstd"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
)

const (
	// strongEncoders is how many encoders run at the highest levels, where
	// each has tens of megabytes of tables.
	strongEncoders = 2

	// One block in trialEvery is compressed at both levels.
	trialEvery = 128
	// The fastest level is used if its frame is at most 1/trialTolerance larger.
	trialTolerance = 100
	// A block also gets a trial if its frame's size differs from the last trial's by more than 1/driftTolerance.
	driftTolerance = 8
)

// newZstdEncoder is cheap: an encoder builds its tables when it is first used.
func newZstdEncoder(speed zstd.EncoderLevel) (*zstd.Encoder, error) {
	concurrency := cores
	if speed >= zstd.SpeedBestCompression {
		concurrency = min(concurrency, strongEncoders)
	}
	return zstd.NewWriter(nil,
		zstd.WithWindowSize(blockBytes), // Set after the level, it would halve the fastest level's blocks.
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
	return compressor{extension: manifest.ZstdExtension, forQueue: func() compressFunc {
		return (&zstdLevelChooser{chosen: chosen, fastest: fastest}).appendFrame
	}}, err
}

// zstdLevelChooser compresses one queue as well as the chosen level does, in less time.
// A higher level gains nothing on random bytes, ids and numbers, so the fastest level
// is used for as long as trials show that its frames are as small.
type zstdLevelChooser struct {
	chosen, fastest *zstd.Encoder
	blocks          atomic.Int64
	// fastestSize is the size of the fastest level's frame in the last trial, or useChosen.
	fastestSize atomic.Int64
}

const useChosen = 0

func (z *zstdLevelChooser) appendFrame(dst, block []byte) ([]byte, error) {
	if len(block) < blockBytes {
		return z.chosen.EncodeAll(block, dst), nil
	}
	earlier := z.blocks.Add(1) - 1
	due, expected := earlier%trialEvery == 0, int(z.fastestSize.Load())
	if !due && expected == useChosen {
		return z.chosen.EncodeAll(block, dst), nil
	}
	fast := z.fastest.EncodeAll(block, dst)
	size := len(fast) - len(dst)
	if !due && max(size-expected, expected-size) <= expected/driftTolerance {
		return fast, nil
	}

	chosen := z.chosen.EncodeAll(block, nil)
	if size > len(chosen)+len(chosen)/trialTolerance {
		z.fastestSize.Store(useChosen)
		return append(dst, chosen...), nil
	}
	z.fastestSize.Store(int64(size))
	return fast, nil
}
