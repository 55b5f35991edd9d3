package bulk

import "testing"

func TestABufferIsLentToOneUserAtATime(t *testing.T) {
	first := Get(1000)
	first.Bytes = append(first.Bytes, 1)
	first.Free()
	if Get(100) == first || Get(2000) == first {
		t.Error("got a buffer of an unsuitable size")
	}
	if again := Get(1001); again != first || len(again.Bytes) > 0 {
		t.Errorf("got %p with %d bytes, want %p empty", again, len(again.Bytes), first)
	}
	if Get(1000) == first {
		t.Error("got a buffer that is in use")
	}
}
