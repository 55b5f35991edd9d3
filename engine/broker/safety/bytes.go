package safety

// BytesShowAMQP10 reports whether the queue's byte count can show that it has AMQP 1.0 messages, which is the one trace that
// they leave for a reader of AMQP 0-9-1: the broker counts their properties, and of any other message only the body.
// The count is seconds old, so messages must not be taking the place of others.
func (f Facts) BytesShowAMQP10() bool {
	q := f.Queue
	dropsMessages := q.TTL != nil || q.MaxLength != nil || q.MaxLengthBytes != nil
	countsAllProperties := f.Version.LimitCountsProperties(q.Type) || f.Version.NewerThanTested()
	return f.Version.SpeaksAMQP10() && !countsAllProperties && !dropsMessages && f.State.Consumers == 0
}
