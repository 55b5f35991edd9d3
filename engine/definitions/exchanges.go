package definitions

// Exchanges returns a vhost's exchanges, the built-in ones too, in no order.
func (t *Topology) Exchanges(vhost string) []Exchange {
	var exchanges []Exchange
	for key, o := range t.objects {
		if key.Kind == KindExchange && key.Vhost == vhost && !Builtin(key.Name) {
			exchanges = append(exchanges, o.Exchange())
		}
	}
	for name := range builtinExchanges {
		if x, ok := t.Exchange(vhost, name); ok {
			exchanges = append(exchanges, x)
		}
	}
	return exchanges
}
