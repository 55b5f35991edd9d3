package archive

import (
	"bytes"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

type writerFunc func(p []byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestARelayPassesEveryByteOnInWholePieces(t *testing.T) {
	t.Parallel()
	data := noise(3 * pieceBytes)
	var got bytes.Buffer
	rapid.Check(t, func(t *rapid.T) {
		got.Reset()
		r := startRelay(writerFunc(func(p []byte) (int, error) {
			if got.Len()%pieceBytes != 0 {
				return 0, io.ErrShortWrite
			}
			return got.Write(p)
		}), func(time.Duration) {})
		defer r.end()
		sent := 0
		for _, size := range rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, blockBytes - 1, blockBytes, pieceBytes, len(data)}), 0, 5).Draw(t, "sizes") {
			sent += must(r.Write(data[sent:min(sent+size, len(data))]))
		}
		if err := r.flush(); err != nil || !bytes.Equal(got.Bytes(), data[:sent]) {
			t.Fatalf("%d of %d bytes arrived: %v", got.Len(), sent, err)
		}
	})
}

func TestOnlyADiskThatFallsBehindEndsDirectWrites(t *testing.T) {
	t.Parallel()
	const reading = 100 * time.Millisecond
	for writing, wantDirect := range map[time.Duration]bool{reading / 2: true, 3 * reading: false} {
		synctest.Test(t, func(t *testing.T) {
			var direct directWrites
			r := startRelay(writerFunc(func(p []byte) (int, error) {
				time.Sleep(writing)
				return len(p), nil
			}), direct.noteWait)
			defer r.end()
			for range 2 {
				must(r.Write(make([]byte, pieceBytes)))
				time.Sleep(reading)
			}
			wantEqual(t, "still direct at "+writing.String(), !direct.ended.Load(), wantDirect)
			noError(t, r.flush())
		})
	}
}
