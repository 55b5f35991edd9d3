package amqp10

import (
	"bytes"
	"hash/maphash"
	"testing"

	codec "terraform-provider-rabbitmqbackup/engine/message/amqp10"
)

// FuzzFrames gives a receiver and a publisher whatever a broker might send.
func FuzzFrames(f *testing.F) {
	header := codec.AppendComposite(nil, 0x70, codec.Bool(true), codec.Ubyte(3), codec.Uint(9), codec.Bool(true))
	annotations := append([]byte{0, 0x53, 0x72}, codec.Map(codec.Symbol("x-exchange"), codec.String("x"), codec.Symbol("x-a"), codec.Int(1))...)
	sections := codec.AppendComposite(append(header, annotations...), 0x73, nil, codec.Binary("user"))
	f.Add(appendFrame(appendFrame(nil, transfer, sections[:9], nil, nil, nil, nil, nil, codec.Bool(true)), transfer, sections[9:]))
	f.Add(appendFrame(nil, disposition, nil, codec.Bool(true), codec.Uint(1), codec.Uint(1<<31), nil, codec.AppendComposite(nil, accepted)))
	f.Add(appendFrame(appendFrame(nil, heartbeatFrame, nil), flow, nil, nil, codec.Uint(1), nil, nil, codec.Uint(1), codec.Uint(0), codec.Uint(5)))
	f.Add(appendFrame(nil, detach, nil, nil, nil, codec.AppendComposite(nil, 0x1d, codec.Symbol("amqp:not-found"), codec.String("no queue"))))
	seed := maphash.MakeSeed()
	f.Fuzz(func(t *testing.T, traffic []byte) {
		r := &Receiver{onDelivery: func(d *Delivery) {
			d.RoutingHeaders()
			d.Digest(seed)
			if published := d.AppendPublished(nil, false); !bytes.HasSuffix(published, d.Body[len(d.Body)-d.Size():]) {
				t.Errorf("%x was published as %x", d.Body, published)
			}
			d.AppendPublished(nil, true)
		}}
		p := &Publisher{links: make([]link, 2)}
		p.Next()
		p.Next()
		frames := frameReader{in: bytes.NewReader(traffic)}
		for next, err := frames.next(); err == nil; next, err = frames.next() {
			_, _ = r.handle(next), p.handle(next)
		}
		if p.Confirmed() > p.Sent() {
			t.Errorf("%d of %d messages are confirmed", p.Confirmed(), p.Sent())
		}
	})
}
