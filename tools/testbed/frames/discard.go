package frames

// Discard takes count messages from the queue and acknowledges them. It must be the connection's first consumer.
func (c *Conn) Discard(queue string, count int) error {
	const window, multiple = 32_000, 1
	if err := c.prefetch(window); err != nil {
		return err
	}
	if err := c.consume(queue, "discard"); err != nil {
		return err
	}
	for tag := 1; tag <= count; tag++ {
		if _, err := c.expect(basicDeliver); err != nil {
			return err
		}
		if tag%(window/8) == 0 || tag == count {
			c.send(basicAck, encoder{}.uint(8, uint64(tag)).uint(1, multiple))
			if err := c.out.Flush(); err != nil {
				return err
			}
		}
	}
	if err := c.call(channelClose, goodbye()); err != nil {
		return err
	}
	return c.call(channelOpen, encoder{}.short(""))
}
