package definitions

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
)

// The fields that an export of this tool adds to a binding whose arguments JSON
// misrepresents. RabbitMQ's import ignores them.
const (
	// argumentTypesField maps an argument to "void", "binary BASE64" or "decimal 314e-2".
	argumentTypesField = "argument_types"
	// uncertainField lists the arguments whose types could not be established.
	uncertainField = "uncertain_arguments"
)

// Decimal is the AMQP number Value × 10^-Scale.
type Decimal struct {
	Scale uint8
	Value uint32
}

// HasTypedArguments reports whether this is a binding that only AMQP can create.
func (o Object) HasTypedArguments() bool {
	return o.Kind == KindBinding && len(o.Fields.Table(argumentTypesField)) > 0
}

// HasUncertainArguments reports whether this is a binding that may route otherwise than its JSON says.
func (o Object) HasUncertainArguments() bool { return o.Fields.Has(uncertainField) }

// TypedArguments returns a binding's arguments as they are on the broker. Each
// is nil, a bool, a string, an int64, a float64, a []byte or a [Decimal].
func (o Object) TypedArguments() (map[string]any, error) {
	types, typed := o.Fields.Table(argumentTypesField), map[string]any{}
	for name, value := range o.Fields.Table("arguments") {
		var err error
		if types.Has(name) {
			typed[name], err = parseTyped(types.Text(name))
		} else {
			typed[name], err = parsePlain(value)
		}
		if err != nil {
			return nil, fmt.Errorf("argument %q: %w", name, err)
		}
	}
	return typed, nil
}

func parseTyped(label string) (value any, err error) {
	switch name, text, _ := strings.Cut(label, " "); name {
	case "void":
	case "binary":
		value, err = base64.StdEncoding.DecodeString(text)
	case "decimal":
		var d Decimal
		_, err = fmt.Sscanf(text, "%de-%d", &d.Value, &d.Scale)
		value = d
	default:
		err = fmt.Errorf("unknown type %q", name)
	}
	return value, err
}

func parsePlain(value any) (any, error) {
	switch v := value.(type) {
	case bool, string:
		return v, nil
	case json.Number:
		if integer, err := v.Int64(); err == nil {
			return integer, nil
		}
		return v.Float64()
	}
	return nil, fmt.Errorf("%s cannot be used together with typed arguments", shapeOf(value))
}
