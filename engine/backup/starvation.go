package backup

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/content"
)

// Cautious figures for a busy broker; a read is usually several times faster.
const (
	leastHold      = time.Second
	readsPerSecond = 5_000
	bytesPerSecond = 20 << 20
	// A TTL is safe when a hold takes no more than this part of it.
	ttlMargin = 10
	// The size taken for a message when a limit in bytes is at stake and metrics give none.
	cautiousSize = 64 << 10
)

func (v survey) expectedHold() time.Duration {
	depth := float64(v.state.Ready)
	seconds := depth/readsPerSecond + depth*float64(v.stats.MeanSize())/bytesPerSecond
	return leastHold + time.Duration(seconds*float64(time.Second)).Round(time.Second)
}

const starvationRemedy = "back it up when its consumers have caught up or are detached, " + orForce

// starvationObjection finds a queue that would discard messages because its
// consumers cannot have them during the hold. With no consumers it would
// discard the same ones anyway.
func (v survey) starvationObjection() error {
	if v.state.Consumers == 0 {
		return nil
	}
	rules := v.queue.rules
	if ttl, set := rules.Bound("message-ttl"); set {
		if err := v.ttlObjection(ttl); err != nil {
			return err
		}
	}
	if !rules.DropsHead() {
		return nil
	}
	arrivals := int64(v.stats.Traffic.Publishing.PerSecond * v.expectedHold().Seconds())
	for key, size := range map[string]int64{"max-length": 1, "max-length-bytes": cmp.Or(v.stats.MeanSize(), cautiousSize)} {
		if limit, set := rules.Bound(key); set && (v.state.Ready+arrivals)*size > limit/2 {
			return refusal(fmt.Sprintf("with %d messages ready it is close to its %s of %d, and would drop its oldest while its consumers wait; %s",
				v.state.Ready, key, limit, starvationRemedy))
		}
	}
	return nil
}

func (v survey) ttlObjection(ttlMillis int64) error {
	if hold := v.expectedHold(); ttlMillis < ttlMargin*hold.Milliseconds() {
		return refusal(fmt.Sprintf("its messages expire after %v, and could do so while hidden from its consumers for about %v; %s",
			time.Duration(ttlMillis)*time.Millisecond, hold, starvationRemedy))
	}
	return nil
}

// expirationObjection applies the TTL rule to a message's own expiration, which
// nothing shows before the message is held.
func (v survey) expirationObjection(m *broker.Message) error {
	properties, _ := content.Parse(m.Properties)
	text, set := properties.Text(content.Expiration)
	if !set {
		return nil
	}
	ttl, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil {
		return nil //nolint:nilerr // The broker takes no such expiration either.
	}
	return v.ttlObjection(ttl)
}
