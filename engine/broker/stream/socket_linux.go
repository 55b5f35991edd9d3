package stream

import (
	"errors"
	"syscall"
)

// wakeOnlyAt has the socket count as readable only with that many bytes in it.
// Linux enlarges the buffer to match, and unlike with SO_RCVBUF goes on tuning it.
func wakeOnlyAt(tcp syscall.Conn, bytes int) error {
	raw, err := tcp.SyscallConn()
	if err != nil {
		return err
	}
	var refused error
	err = raw.Control(func(fd uintptr) {
		refused = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, bytes)
	})
	return errors.Join(err, refused)
}
