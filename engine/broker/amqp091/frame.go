package amqp091

import (
	"encoding/binary"

	"terraform-provider-rabbitmqbackup/engine/message"
)

const (
	frameMethod = 1
	frameHeader = 2
	frameBody   = 3
	frameEnd    = 0xCE

	// A frame is its type, channel and size, then the payload, then frameEnd.
	framePrefixSize = 7
	frameOverhead   = framePrefixSize + 1
	// A content header is its class, weight and body size, then the properties.
	contentPrefixSize = 12

	classBasic = 60
)

// method is a class id and a method id, as they start a method frame.
type method uint32

const (
	channelOpenOK method = 20<<16 | 11
	basicQos      method = classBasic<<16 | 10
	basicQosOK    method = classBasic<<16 | 11
	basicPublish  method = classBasic<<16 | 40
	basicReturn   method = classBasic<<16 | 50
	basicDeliver  method = classBasic<<16 | 60
	basicGet      method = classBasic<<16 | 70
	basicGetOK    method = classBasic<<16 | 71
	basicGetEmpty method = classBasic<<16 | 72
	basicAck      method = classBasic<<16 | 80
	basicNack     method = classBasic<<16 | 120
)

func appendFramePrefix(dst []byte, kind byte, channel uint16, size int) []byte {
	dst = binary.BigEndian.AppendUint16(append(dst, kind), channel)
	return binary.BigEndian.AppendUint32(dst, uint32(size))
}

// appendMethodPrefix starts a method whose first argument is the unused ticket.
func appendMethodPrefix(dst []byte, channel uint16, m method, argumentsSize int) []byte {
	dst = appendFramePrefix(dst, frameMethod, channel, 4+2+argumentsSize)
	return append(binary.BigEndian.AppendUint32(dst, uint32(m)), 0, 0)
}

func appendShortString[S string | []byte](dst []byte, s S) []byte {
	return append(append(dst, byte(len(s))), s...)
}

func qosFrame(channel, prefetch uint16) []byte {
	const argumentsSize, anyBytes, perConsumer = 4 + 2 + 1, 0, 0
	dst := binary.BigEndian.AppendUint32(appendFramePrefix(nil, frameMethod, channel, 4+argumentsSize), uint32(basicQos))
	dst = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint32(dst, anyBytes), prefetch)
	return append(dst, perConsumer, frameEnd)
}

func getFrame(channel uint16, queue string) []byte {
	const acknowledged = 0
	dst := appendMethodPrefix(nil, channel, basicGet, 1+len(queue)+1)
	return append(appendShortString(dst, queue), acknowledged, frameEnd)
}

// appendPublish adds the frames that go before the body.
func appendPublish(dst []byte, channel uint16, m *message.Message) []byte {
	const mandatory = 1
	dst = appendMethodPrefix(dst, channel, basicPublish, 1+len(m.Exchange)+1+len(m.RoutingKey)+1)
	dst = appendShortString(appendShortString(dst, m.Exchange), m.RoutingKey)
	dst = append(dst, mandatory, frameEnd)

	dst = appendFramePrefix(dst, frameHeader, channel, contentPrefixSize+len(m.Properties))
	dst = binary.BigEndian.AppendUint64(append(dst, 0, classBasic, 0, 0), uint64(len(m.Body)))
	return append(append(dst, m.Properties...), frameEnd)
}

func appendBody(dst []byte, channel uint16, part []byte) []byte {
	return append(append(appendFramePrefix(dst, frameBody, channel, len(part)), part...), frameEnd)
}
