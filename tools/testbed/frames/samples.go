package frames

import "math"

// EveryType returns headers of every type that RabbitMQ accepts, with the values that clients
// most often confuse.
func EveryType() Table {
	return Table{
		{"array", Array(Int8(-1), Uint8(255), Text("a"), Void(), Array(), Nested())},
		{"bool", Bool(true)},
		{"bytes", Bytes([]byte{0, 1, 0xff})},
		{"bytes-empty", Bytes(nil)},
		{"decimal", Decimal(2, 31415)},
		{"float32", Float32(1.5)},
		{"float64", Float64(-math.Pi)},
		{"int16", Int16(math.MinInt16)},
		{"int32", Int32(math.MinInt32)},
		{"int64", Int64(math.MinInt64)},
		{"int8", Int8(math.MinInt8)},
		{"table", Nested(Field{"z", Uint16(1)}, Field{"a", Nested(Field{"deep", Void()})})},
		{"text", Text("grüße")},
		{"text-empty", Text("")},
		{"text-not-utf8", Text("\xff\xfe\x00")},
		{"timestamp", Timestamp(1_700_000_000)},
		{"uint16", Uint16(math.MaxUint16)},
		{"uint32", Uint32(math.MaxUint32)},
		{"uint8", Uint8(math.MaxUint8)},
		{"void", Void()},
	}
}

// Samples returns properties that are all absent, all present but empty, and all set. The broker
// accepts the last only from the given user.
func Samples(user string) []Properties {
	return []Properties{
		{},
		{
			ContentType: new(""), ContentEncoding: new(""), Headers: Table{}, Priority: new(uint8(0)),
			CorrelationID: new(""), ReplyTo: new(""), MessageID: new(""), Timestamp: new(uint64(0)),
			Type: new(""), AppID: new(""), ClusterID: new(""),
		},
		{
			ContentType: new("application/json"), ContentEncoding: new("identity"), Headers: EveryType(),
			DeliveryMode: new(uint8(2)), Priority: new(uint8(3)), CorrelationID: new("correlation"),
			ReplyTo: new("replies"), Expiration: new("86400000"), MessageID: new("message"),
			Timestamp: new(uint64(1_700_000_000)), Type: new("order"), UserID: new(user),
			AppID: new("shop"), ClusterID: new("cluster"),
		},
	}
}
