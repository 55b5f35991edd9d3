package archive

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"runtime"
	"strings"
	"sync"

	"github.com/klauspost/compress"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"terraform-provider-rabbitmqbackup/engine/config"
)

const (
	zstdExtension = ".zst"
	lz4Extension  = ".lz4"

	// blockBytes of records make one frame. Frames are independent, so that
	// the cores can share one queue's.
	blockBytes = 1 << 20
	// maxWindowBytes bounds the memory that a zstd frame can demand of a reader.
	maxWindowBytes = 8 << 20
	// maxCores keeps memory flat on large machines, which a broker cannot
	// feed any faster.
	maxCores = 8
	// strongEncoders is how many encoders run at the highest levels, where
	// each has tens of megabytes of tables.
	strongEncoders = 2
)

func cores() int { return min(runtime.GOMAXPROCS(0), maxCores) }

// compressor turns blocks into frames.
type compressor struct {
	extension string
	// appendFrame is safe for concurrent use. It is nil for no compression.
	appendFrame func(dst, block []byte) ([]byte, error)
}

func newCompressor(format config.Compression, level int) (compressor, error) {
	switch format {
	case config.Zstd:
		return newZstdCompressor(level)
	case config.LZ4:
		return compressor{extension: lz4Extension, appendFrame: appendLZ4Frame}, nil
	case config.NoCompression:
		return compressor{}, nil
	default:
		return compressor{}, fmt.Errorf("unknown compression %q; use zstd, lz4 or none", format)
	}
}

func newZstdCompressor(level int) (compressor, error) {
	chosen, err := newZstdEncoder(zstd.EncoderLevelFromZstd(level))
	if err != nil {
		return compressor{}, err
	}
	fastest, err := newZstdEncoder(zstd.SpeedFastest)
	if err != nil {
		return compressor{}, err
	}
	appendFrame := func(dst, block []byte) ([]byte, error) {
		// In noise only repeats can be saved, which the fastest level finds too.
		if looksRandom(block) {
			return fastest.EncodeAll(block, dst), nil
		}
		return chosen.EncodeAll(block, dst), nil
	}
	return compressor{extension: zstdExtension, appendFrame: appendFrame}, nil
}

// newZstdEncoder is cheap: an encoder builds its tables when it is first used.
func newZstdEncoder(speed zstd.EncoderLevel) (*zstd.Encoder, error) {
	concurrency := cores()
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

// looksRandom reports whether a block is compressed or encrypted data
// throughout, judging by samples spread over it.
func looksRandom(block []byte) bool {
	const samples, sampleBytes, minBitsPerByte = 4, 4 << 10, 7
	stride := len(block) / samples
	if stride < 2*sampleBytes {
		return false // Sampling would cost more than it could save.
	}
	for i := range samples {
		if compress.ShannonEntropyBits(block[i*stride:][:sampleBytes]) < minBitsPerByte*sampleBytes {
			return false
		}
	}
	return true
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
	switch path.Ext(strings.TrimSuffix(key, ageExtension)) {
	case zstdExtension:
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
	case lz4Extension:
		reader := lz4.NewReader(src)
		return reader, func() { reader.Reset(nil) }, nil
	default:
		return src, func() {}, nil
	}
}
