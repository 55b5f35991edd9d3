package frames

import "fmt"

// Properties are a message's basic properties. Nil means absent, which differs from empty or zero.
type Properties struct {
	ContentType     *string
	ContentEncoding *string
	Headers         Table
	DeliveryMode    *uint8
	Priority        *uint8
	CorrelationID   *string
	ReplyTo         *string
	Expiration      *string
	MessageID       *string
	Timestamp       *uint64
	Type            *string
	UserID          *string
	AppID           *string
	ClusterID       *string
}

// inWireOrder lists the fields from the highest flag bit down.
func (p *Properties) inWireOrder() []any {
	return []any{
		&p.ContentType, &p.ContentEncoding, &p.Headers, &p.DeliveryMode, &p.Priority, &p.CorrelationID, &p.ReplyTo,
		&p.Expiration, &p.MessageID, &p.Timestamp, &p.Type, &p.UserID, &p.AppID, &p.ClusterID,
	}
}

// Encode returns the property flags and list, as they stand in a content header.
func (p Properties) Encode() []byte {
	var flags uint64
	var list encoder
	for i, field := range p.inWireOrder() {
		if longer := list.property(field); len(longer) > len(list) {
			flags, list = flags|0x8000>>i, longer
		}
	}
	return append(encoder{}.uint(2, flags), list...)
}

// property appends nothing for an absent field.
func (e encoder) property(field any) encoder {
	switch f := field.(type) {
	case **string:
		if *f != nil {
			return e.short(**f)
		}
	case **uint8:
		if *f != nil {
			return append(e, **f)
		}
	case **uint64:
		if *f != nil {
			return e.uint(8, **f)
		}
	case *Table:
		if *f != nil {
			return e.table(*f)
		}
	}
	return e
}

// Parse is the inverse of [Properties.Encode].
func Parse(raw []byte) (Properties, error) {
	var p Properties
	d := decoder{rest: raw}
	flags := d.uint(2)
	for i, field := range p.inWireOrder() {
		if flags&(0x8000>>i) == 0 {
			continue
		}
		switch f := field.(type) {
		case **string:
			*f = new(d.short())
		case **uint8:
			*f = new(uint8(d.uint(1)))
		case **uint64:
			*f = new(d.uint(8))
		case *Table:
			*f = d.table()
		}
	}
	if len(d.rest) > 0 {
		d.fail(fmt.Errorf("%d bytes follow the properties", len(d.rest)))
	}
	return p, d.err
}
