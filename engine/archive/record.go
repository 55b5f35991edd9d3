package archive

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"terraform-provider-rabbitmqbackup/engine/internal/wire"
)

const (
	// lengthBytes is the size of the length that precedes each record.
	lengthBytes = 4
	// maxRecordBytes is RabbitMQ's largest message, with room for its properties.
	maxRecordBytes = 513 << 20
)

var errMalformedRecord = errors.New("its fields do not fit its length")

// RecordKind tags a stored record.
type RecordKind byte

// The kinds of record.
const (
	// QueueRecord is a message as AMQP 0-9-1 delivers it.
	QueueRecord RecordKind = 1
	// StreamRecord is a stream entry's raw bytes.
	StreamRecord RecordKind = 2
)

// Record is one message. Its slices are borrowed: they are valid only until
// the call that passed or returned it is next made.
type Record struct {
	Kind RecordKind
	// CapturedAt is when the backup read it, in milliseconds since the epoch.
	CapturedAt int64
	// Body is a queue message's body, or a stream entry whole.
	Body []byte

	// A queue record's route, and its property flags and list as they were on the wire.
	Exchange, RoutingKey, Properties []byte

	// A stream record's offset, and its chunk's time in milliseconds since the epoch.
	Offset, StoredAt int64
}

// appendHead adds the stored form of r to dst, all but the body, which ends it.
func (r *Record) appendHead(dst []byte) ([]byte, error) {
	start := len(dst)
	dst = append(dst, 0, 0, 0, 0, byte(r.Kind))
	dst = binary.BigEndian.AppendUint64(dst, uint64(r.CapturedAt))
	switch r.Kind {
	case QueueRecord:
		if len(r.Exchange) > math.MaxUint8 || len(r.RoutingKey) > math.MaxUint8 {
			return nil, errors.New("an exchange name or routing key is longer than AMQP allows")
		}
		dst = append(append(dst, byte(len(r.Exchange))), r.Exchange...)
		dst = append(append(dst, byte(len(r.RoutingKey))), r.RoutingKey...)
		dst = append(binary.BigEndian.AppendUint32(dst, uint32(len(r.Properties))), r.Properties...)
	case StreamRecord:
		dst = binary.BigEndian.AppendUint64(dst, uint64(r.Offset))
		dst = binary.BigEndian.AppendUint64(dst, uint64(r.StoredAt))
	default:
		return nil, fmt.Errorf("unknown record kind %d", r.Kind)
	}

	length := len(dst) - start - lengthBytes + len(r.Body)
	if length > maxRecordBytes {
		return nil, fmt.Errorf("a message of %d bytes is past the format's limit of %d", length, maxRecordBytes)
	}
	binary.BigEndian.PutUint32(dst[start:], uint32(length))
	return dst, nil
}

// decode makes r a view of data, which is one stored record without its length.
func (r *Record) decode(data []byte) error {
	in := wire.Cursor{Rest: data}
	*r = Record{Kind: RecordKind(in.Uint8()), CapturedAt: in.Int64()}
	switch r.Kind {
	case QueueRecord:
		r.Exchange = in.Prefixed(1)
		r.RoutingKey = in.Prefixed(1)
		r.Properties = in.Prefixed(4)
	case StreamRecord:
		r.Offset, r.StoredAt = in.Int64(), in.Int64()
	default:
		return fmt.Errorf("its kind, %d, is unknown", r.Kind)
	}
	if in.Short {
		return errMalformedRecord
	}
	r.Body = in.Rest
	return nil
}
