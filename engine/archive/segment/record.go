// Package segment is the stored form of messages: it encodes, compresses, encrypts
// and uploads them, and downloads, verifies and decodes them again.
package segment

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"terraform-provider-rabbitmqbackup/engine/internal/wire"
	"terraform-provider-rabbitmqbackup/engine/message"
)

const (
	// lengthBytes is the size of the length that precedes each record.
	lengthBytes = 4
	// maxRecordBytes is RabbitMQ's largest message, with room for its properties.
	maxRecordBytes = 513 << 20
	// inJournal is added to the kind of a record that names its queue.
	inJournal = 0x80
)

var errMalformedRecord = errors.New("its fields do not fit its length")

// appendHead adds the stored form of r to dst, except the body, which comes last.
func appendHead(dst []byte, r *message.Message) ([]byte, error) {
	start := len(dst)
	dst = append(dst, 0, 0, 0, 0, byte(r.Kind))
	dst = binary.BigEndian.AppendUint64(dst, uint64(r.CapturedAt))
	if r.Queue != 0 {
		dst[start+lengthBytes] |= inJournal
		dst = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(dst, r.Queue), uint64(r.Earliest))
	}
	switch r.Kind {
	case message.FromQueue:
		if len(r.Exchange) > math.MaxUint8 || len(r.RoutingKey) > math.MaxUint8 {
			return nil, errors.New("an exchange name or routing key is longer than AMQP allows")
		}
		dst = append(append(dst, byte(len(r.Exchange))), r.Exchange...)
		dst = append(append(dst, byte(len(r.RoutingKey))), r.RoutingKey...)
		dst = append(binary.BigEndian.AppendUint32(dst, uint32(len(r.Properties))), r.Properties...)
	case message.FromStream:
		dst = binary.BigEndian.AppendUint64(dst, uint64(r.Offset))
		dst = binary.BigEndian.AppendUint64(dst, uint64(r.StoredAt))
	case message.FromAMQP10:
	case message.Depth:
		dst = binary.BigEndian.AppendUint64(dst, uint64(r.Ready))
		dst = binary.BigEndian.AppendUint64(dst, uint64(r.Unacknowledged))
	default:
		return nil, fmt.Errorf("unknown record kind %d", r.Kind)
	}

	length := len(dst) - start - lengthBytes + len(r.Body)
	if length > maxRecordBytes {
		return nil, fmt.Errorf("a message of %d bytes is larger than the %d bytes that a backup can store. Leave its queue out of the backup", length, maxRecordBytes)
	}
	binary.BigEndian.PutUint32(dst[start:], uint32(length))
	return dst, nil
}

// decodeRecord makes r a view of data, which is one stored record without its length.
func decodeRecord(r *message.Message, data []byte) error {
	in := wire.Cursor{Rest: data}
	kind := in.Uint8()
	*r = message.Message{Kind: message.Kind(kind &^ inJournal), CapturedAt: in.Int64()}
	if kind&inJournal != 0 {
		r.Queue, r.Earliest = in.Uint32(), in.Int64()
	}
	if r.Queue == 0 && (kind&inJournal != 0 || r.Kind == message.Depth) {
		return errors.New("it belongs to the journal, and names no queue")
	}
	switch r.Kind {
	case message.FromQueue:
		r.Exchange = in.Prefixed(1)
		r.RoutingKey = in.Prefixed(1)
		r.Properties = in.Prefixed(4)
	case message.FromStream:
		r.Offset, r.StoredAt = in.Int64(), in.Int64()
	case message.FromAMQP10:
	case message.Depth:
		r.Ready, r.Unacknowledged = in.Int64(), in.Int64()
	default:
		return fmt.Errorf("its kind, %d, is unknown", r.Kind)
	}
	if in.Short {
		return errMalformedRecord
	}
	r.Body = in.Rest
	return nil
}
