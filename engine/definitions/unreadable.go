package definitions

import (
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/reason"
)

// mqttKey marks the definitions of a broker that serves MQTT.
const mqttKey = "serves_mqtt"

// exchangeState has what the exchanges of plugins keep where no client can read it.
var exchangeState = map[string]string{
	"x-delayed-message":       "the messages that are waiting for their delay to end",
	"x-recent-history":        "the recent messages that it gives to a new binding",
	"x-lvc":                   "the last message of each routing key",
	"x-message-deduplication": "its record of the messages that it has seen",
}

// ServingMQTT returns the document marked as that of a broker that serves MQTT.
func (d *Document) ServingMQTT() *Document {
	return &Document{Header: d.Header.With(mqttKey, true), Objects: d.Objects}
}

// Unreadable names what the broker of these definitions has, and no client can read.
func (d *Document) Unreadable() []reason.Reason {
	var all []reason.Reason
	if d.Header.Flag(mqttKey) {
		all = append(all, reason.RetainedMessages.Because(
			"the source serves MQTT, and no client can list its retained messages, so the backup has none. "+
				"After a restore, have their publishers send them again"))
	}
	for _, o := range d.Objects {
		if !o.IsResource() {
			continue
		}
		if state, ok := exchangeState[o.Fields.Text("type")]; ok {
			all = append(all, reason.ExchangeState.Because("%s is backed up without %s, which no client can read", o, state))
		}
		// Some releases write "undefined" for a queue that was given no type.
		arguments := o.Fields.Table("arguments").Without(queueTypeArgument)
		hasPlaceholder := func(name string) bool { return slices.ContainsFunc(arguments.Only(name).Leaves(), isPlaceholder) }
		if names := arguments.KeysWhere(hasPlaceholder); len(names) > 0 {
			all = append(all, reason.ArgumentAsText.Because(
				"%s has the arguments %q, which may be void or binary, and are restored as text. "+
					"If their type matters, have the application declare the %s before a restore", o, names, o.Kind))
		}
	}
	return all
}

// isPlaceholder reports whether a value is the text that the management API
// writes for a void value or for bytes that are not UTF-8.
func isPlaceholder(value any) bool {
	text, _ := value.(string)
	return text == "undefined" || strings.HasPrefix(text, "Not UTF-8, base64 is: ")
}

// UncertainBindings names the bindings that may route other messages after a restore.
func (d *Document) UncertainBindings() []reason.Reason {
	return d.UncertainBindingsTo(func(Key) bool { return true })
}

// UncertainBindingsTo is [Document.UncertainBindings] for some destinations.
func (d *Document) UncertainBindingsTo(wanted func(destination Key) bool) []reason.Reason {
	exchanges := d.Filter(func(o Object) bool { return o.Kind == KindExchange || o.Kind == KindVhost }).Topology()
	var all []reason.Reason
	for _, o := range d.Objects {
		if o.Kind != KindBinding || !o.Fields.Has(uncertainField) || !wanted(o.Binding().To()) {
			continue
		}
		// These types do not look at arguments.
		if source, _ := exchanges.Exchange(o.Vhost(), o.Name()); slices.Contains([]string{"direct", "fanout", "topic"}, source.Type) {
			continue
		}
		all = append(all, reason.BindingUncertain.Because(
			"%s may route other messages after a restore: the management API does not show whether the arguments %s "+
				"are void, binary or decimal. Have the application bind again after a restore, or bind with no table or array among the arguments",
			o, canonical(o.Fields[uncertainField])))
	}
	return all
}
