package segment

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
)

const (
	// blockBytes of records make one frame. Frames are independent, so that
	// several cores can compress one queue.
	blockBytes = 1 << 20
	// maxWindowBytes bounds the memory that a zstd frame can demand of a reader.
	maxWindowBytes = 8 << 20
	// maxCores bounds memory on large machines. A broker cannot keep more cores busy.
	maxCores = 8
)

var cores = min(runtime.GOMAXPROCS(0), maxCores)

// ReadersAtOnce is more than the cores, so that some decode while others wait for storage.
var ReadersAtOnce = max(2*cores, maxCores)

// compressFunc appends a block's frame to dst. It serves one queue, and is safe for
// concurrent use. It is nil for no compression.
type compressFunc func(dst, block []byte) ([]byte, error)

// compressor is a compression format, at a level.
type compressor struct {
	extension string
	forQueue  func() compressFunc
}

func newCompressor(format config.Compression, level int) (compressor, error) {
	switch format {
	case config.Zstd:
		return newZstdCompressor(level)
	case config.LZ4:
		return compressor{extension: manifest.LZ4Extension, forQueue: func() compressFunc { return appendLZ4Frame }}, nil
	case config.NoCompression:
		return compressor{forQueue: func() compressFunc { return nil }}, nil
	default:
		return compressor{}, fmt.Errorf("unknown compression %q. Use zstd, lz4 or none", format)
	}
}

var lz4Writers = sync.Pool{New: func() any { return lz4.NewWriter(nil) }}

func appendLZ4Frame(dst, block []byte) ([]byte, error) {
	writer := lz4Writers.Get().(*lz4.Writer)
	defer lz4Writers.Put(writer)

	frame := bytes.NewBuffer(dst)
	writer.Reset(frame)
	if err := writer.Apply(lz4.BlockSizeOption(lz4.Block1Mb), lz4.ChecksumOption(false)); err != nil {
		return nil, err
	}
	_, err := writer.Write(block)
	err = errors.Join(err, writer.Close())
	return frame.Bytes(), err
}

// zstdDecoders hold no goroutines, so the pool may drop them unclosed.
var zstdDecoders sync.Pool

// decompress reads src in the format that key's extension names. The caller
// calls done when it has finished reading.
func decompress(key string, src io.Reader) (plain io.Reader, done func(), err error) {
	switch path.Ext(strings.TrimSuffix(key, manifest.AgeExtension)) {
	case manifest.ZstdExtension:
		decoder, pooled := zstdDecoders.Get().(*zstd.Decoder)
		if pooled {
			err = decoder.Reset(src)
		} else {
			decoder, err = zstd.NewReader(src,
				zstd.WithDecoderConcurrency(1),
				zstd.WithDecoderMaxWindow(maxWindowBytes),
				zstd.WithDecodeBuffersBelow(0),
			)
		}
		return decoder, func() {
			if decoder.Reset(nil) == nil {
				zstdDecoders.Put(decoder)
			}
		}, err
	case manifest.LZ4Extension:
		reader := lz4.NewReader(src)
		return reader, func() { reader.Reset(nil) }, nil
	default:
		return src, func() {}, nil
	}
}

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
