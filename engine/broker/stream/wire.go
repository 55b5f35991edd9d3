package stream

import (
	"encoding/binary"

	"terraform-provider-rabbitmqbackup/engine/internal/wire"
)

// The commands. A response has the same key, with responseBit set.
const (
	declarePublisher = 0x01
	publish          = 0x02
	publishConfirm   = 0x03
	publishError     = 0x04
	querySequence    = 0x05
	subscribe        = 0x07
	deliver          = 0x08
	credit           = 0x09
	storeOffset      = 0x0a
	queryOffset      = 0x0b
	unsubscribe      = 0x0c
	queryMetadata    = 0x0f
	metadataUpdate   = 0x10
	peerProperties   = 0x11
	saslHandshake    = 0x12
	saslAuthenticate = 0x13
	tune             = 0x14
	open             = 0x15
	closeConnection  = 0x16
	heartbeat        = 0x17
	commandVersions  = 0x1b
	streamStats      = 0x1c

	responseBit = 0x8000
)

const sizePrefix = 4

// frame is an outgoing frame under construction.
type frame []byte

func newFrame(key uint16) frame { return frame{}.begin(key, 1) }

// newRequest starts a frame that gets a response. A connection has one request
// open at most, so the correlation id never varies.
func newRequest(key uint16) frame { return newFrame(key).uint32(1) }

// begin starts a frame in the same memory.
func (f frame) begin(key, version uint16) frame { return f[:0].uint32(0).uint16(key).uint16(version) }

// soleID names the connection's one subscription or publisher.
func (f frame) soleID() frame { return append(f, 0) }

func (f frame) uint16(n uint16) frame { return binary.BigEndian.AppendUint16(f, n) }
func (f frame) uint32(n uint32) frame { return binary.BigEndian.AppendUint32(f, n) }
func (f frame) int64(n int64) frame   { return binary.BigEndian.AppendUint64(f, uint64(n)) }
func (f frame) string(s string) frame { return append(f.uint16(uint16(len(s))), s...) }
func (f frame) bytes(b []byte) frame  { return append(f.uint32(uint32(len(b))), b...) }

func readString(c *wire.Cursor) string { return string(c.Prefixed(2)) }

func readProperties(c *wire.Cursor) map[string]string {
	properties := map[string]string{}
	for n := c.Uint32(); n > 0 && !c.Short; n-- {
		name := readString(c)
		properties[name] = readString(c)
	}
	return properties
}
