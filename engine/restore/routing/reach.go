package routing

// Queues returns the queues that a message published to the exchange with the key can reach.
// An exchange of a type whose routing does not depend on keys alone leads nowhere.
func (t *Table) Queues(exchangeName, key string) (queues []string) {
	tracer := t.Tracer("")
	tracer.reach(t.exchanges[exchangeName])
	for i := 0; i < len(tracer.reached); i++ { //nolint:intrange // The list grows.
		e, matched := tracer.reached[i], false
		for _, bindings := range tracer.matches(e, []byte(key)) {
			for _, b := range bindings {
				if matched = true; b.ToExchange {
					tracer.reach(t.exchanges[b.Destination])
				} else {
					queues = append(queues, b.Destination)
				}
			}
		}
		if !matched && e.Alternate != nil {
			tracer.reach(t.exchanges[*e.Alternate])
		}
	}
	return queues
}
