package topology

import "terraform-provider-rabbitmqbackup/engine/definitions"

// warnOfEffects tells what follows from the plan but is in none of its lines.
func (p *Plan) warnOfEffects() {
	var effects groups
	for _, key := range endpoints(p.target.current) {
		if was, now := governance(p.before, key), governance(p.after, key); was != now {
			effects.add(key, "is on the target with %s, and will have %s", was, now)
		}
	}
	intended := p.prepared.wanted.Topology()
	for _, o := range p.writes {
		key := o.Key()
		if was, now := governance(intended, key), governance(p.after, key); was != now && p.prepared.whole {
			effects.add(key, "will have %s on the target, not %s", now, was)
		}
		if name, ok := p.overflowExchange(o); ok && !p.after.Has(definitions.ExchangeKey(key.Vhost, name)) {
			effects.add(key, "passes messages on to exchange %q, which is neither restored nor on the target, so they will be dropped", name)
		}
		if o.Kind == definitions.KindBinding && p.prepared.renamed[o.Binding().To()] && p.before.Has(o.Binding().From()) {
			effects.add(o.Binding().To(), "is bound to an exchange that the target already has, so new messages published there will reach it too")
		}
		if o.IsLink() {
			effects.add(key, "starts as soon as it is written, and takes messages from its source")
		}
	}
	p.Warnings = append(p.Warnings, effects.warnings()...)
}

// overflowExchange returns a queue's dead-letter exchange, or an exchange's
// alternate.
func (p *Plan) overflowExchange(o definitions.Object) (string, bool) {
	switch o.Kind {
	case definitions.KindQueue:
		return p.after.Setting(o.Queue(), "dead-letter-exchange")
	case definitions.KindExchange:
		return p.after.AlternateExchange(o.Exchange())
	default:
		return "", false
	}
}
