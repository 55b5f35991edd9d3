package amqp10

import (
	"fmt"
	"strconv"
	"time"

	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
)

// Searchable returns an entry's routing key, if it has one, and its ids and headers. They are those of
// [ToAMQP091], except that a value which AMQP 0-9-1 has no type for is kept as text.
func Searchable(entry []byte) (routingKey []byte, routed bool, _ content.Properties) {
	c := converter{keepAsText: true}
	if !c.parse(entry) {
		return nil, false, content.Properties{}
	}
	c.convertAnnotations()
	c.convertProperties()
	c.convertApplicationProperties()
	c.finishHeaders()
	key := c.annotations.get(routingKeyAnnotation)
	return key.data, fits(key), c.out
}

// asText spells the values that a conversion would drop or alter. A time has several spellings.
func asText(v value) (content.Value, bool) {
	text := func(s string) content.Value { return content.Value{Kind: content.String, Data: []byte(s)} }
	switch {
	case v.code == uuid:
		return text(uuidText(v.data)), true
	case v.code == char:
		return text(string(rune(v.unsigned()))), true
	case v.isUlong():
		return text(strconv.FormatUint(v.unsigned(), 10)), true
	case v.code == timestamp:
		at := time.UnixMilli(v.signed()).UTC()
		spellings := text(at.Format(time.RFC3339Nano)).Append(nil)
		spellings = number(content.Int64, 8, uint64(at.UnixMilli())).Append(spellings)
		spellings = number(content.Time, 8, uint64(at.Unix())).Append(spellings)
		return content.Value{Kind: content.Array, Data: spellings}, true
	default:
		return content.Value{}, false
	}
}

func uuidText(u []byte) string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
}
