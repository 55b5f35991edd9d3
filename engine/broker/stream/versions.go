package stream

// hasStats reports whether the node knows the commands that came with 3.11:
// statistics and command versions. An older one closes the connection on them.
func (c *conn) hasStats() bool { return c.version.AtLeast(3, 11) }

// exchangeVersions asks for the newer deliveries, and returns the highest version
// of each command that the node takes. A node that cannot be asked takes the first.
func (c *conn) exchangeVersions() (map[uint16]uint16, error) {
	highest := map[uint16]uint16{}
	if !c.hasStats() {
		return highest, nil
	}
	answer, err := c.call(newRequest(commandVersions).uint32(1).uint16(deliver).uint16(1).uint16(deliverVersion))
	if err != nil {
		return nil, err
	}
	for n := answer.Uint32(); n > 0 && !answer.Short; n-- {
		command, _ := answer.Uint16(), answer.Uint16()
		highest[command] = answer.Uint16()
	}
	return highest, nil
}
