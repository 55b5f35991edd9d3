package companion

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

const (
	headersType   = "headers"
	traceExchange = "amq.rabbitmq.trace"
	notePrefix    = "bound-at="
)

// copyingTypes are the types of exchange that give a message to every binding that matches.
var copyingTypes = []string{"direct", "fanout", "topic", headersType}

// route is a binding without its destination.
type route struct {
	exchange, key string
	// arguments have the types that they have on the broker.
	arguments map[string]any
}

// String is equal for two routes only if they match the same messages.
func (r route) String() string { return fmt.Sprintf("exchange %q %s", r.exchange, r.condition()) }

func (r route) condition() string {
	var arguments []string
	for _, name := range slices.Sorted(maps.Keys(r.arguments)) {
		format := "%q: %v"
		switch r.arguments[name].(type) {
		case string:
			format = "%q: %q"
		case float64:
			format = "%q: %#g" // With a point, because 1.0 need not match what 1 matches.
		}
		arguments = append(arguments, fmt.Sprintf(format, name, r.arguments[name]))
	}
	if len(arguments) == 0 {
		return fmt.Sprintf("with key %q", r.key)
	}
	return fmt.Sprintf("with key %q and arguments {%s}", r.key, strings.Join(arguments, ", "))
}

// routeOf returns false if the arguments' types are not known.
func routeOf(b management.ListedBinding) (_ route, exact bool) {
	o := definitions.Object{Kind: definitions.KindBinding, Fields: definitions.TableOf(b.ArgumentFields())}
	arguments, err := o.TypedArguments()
	return route{exchange: b.Source, key: b.RoutingKey, arguments: arguments}, err == nil && !o.HasUncertainArguments()
}

// routingType returns the type by which an exchange routes.
func routingType(x management.Exchange) string {
	if x.Type == "x-delayed-message" {
		return definitions.TableOf(x.Arguments).Text("x-delayed-type")
	}
	return x.Type
}

// routesTo returns the routes that a queue's companion needs, or why it cannot have them.
func (f facts) routesTo(queue string) (routes []route, refusal reason.Reason) {
	for _, b := range f.bindings[queue] {
		x, listed := f.exchanges[b.Source]
		// The exchanges were listed after the bindings, so one that is missing has taken its bindings with it.
		if !listed || b.Source == "" || strings.HasPrefix(b.Source, broker.OwnPrefix) {
			continue
		}
		r, exact := route{exchange: b.Source, key: b.RoutingKey}, true
		if routingType(x) == headersType { // The other types ignore arguments.
			r, exact = routeOf(b)
		}
		switch {
		case b.Source == traceExchange:
			return nil, reason.JournalExchange.Because("it is bound to %s, which would trace the journal's own reads without end. %s", traceExchange, leaveOut)
		case !slices.Contains(copyingTypes, routingType(x)):
			return nil, reason.JournalExchange.Because("it is bound to exchange %q of type %q, where a second binding may take messages away from the application. "+
				"Put a fanout exchange between that exchange and the queue, or use %s", x.Name, x.Type, otherQueuesOnly)
		case !exact || strings.ContainsRune(r.key, utf8.RuneError) || management.IsBinaryText(r.key):
			return nil, reason.JournalBinding.Because("its binding from exchange %q cannot be copied exactly, because the management API hides the types of tables, arrays and bytes. "+
				"Put a fanout exchange between that exchange and the queue, or use %s", x.Name, otherQueuesOnly)
		}
		routes = append(routes, r)
	}
	if len(routes) == 0 {
		return nil, reason.JournalNoBinding.Because("only the default exchange feeds it, and no other queue can get a copy of those messages. "+
			"Publish through an exchange that the queue is bound to, or use %s", otherQueuesOnly)
	}
	return routes, reason.Reason{}
}

// boundTo returns a companion's routes, and apart from them its notes.
func (f facts) boundTo(id ID, companion string) (routes, notes []route) {
	for _, b := range f.bindings[companion] {
		switch r, _ := routeOf(b); b.Source {
		case "":
		case id.Exchange():
			notes = append(notes, r)
		default:
			routes = append(routes, r)
		}
	}
	return routes, notes
}

// missingFrom returns the routes that have is without, each once.
func missingFrom(have, routes []route) (missing []route) {
	seen := make(map[string]bool, len(have))
	for _, r := range have {
		seen[r.String()] = true
	}
	for _, r := range routes {
		if text := r.String(); !seen[text] {
			seen[text] = true
			missing = append(missing, r)
		}
	}
	return missing
}

// newNote says since when a companion has had all its bindings. A note is a binding, so
// that it ends with the companion. It is removed before the bindings change, and written after.
func newNote(id ID, boundAt time.Time) route {
	return route{exchange: id.Exchange(), key: notePrefix + strconv.FormatInt(boundAt.UnixMilli(), 10)}
}

func readNote(notes []route) (boundAt time.Time, ok bool) {
	if len(notes) != 1 {
		return time.Time{}, false
	}
	millis, err := strconv.ParseInt(strings.TrimPrefix(notes[0].key, notePrefix), 10, 64)
	return time.UnixMilli(millis), err == nil
}
