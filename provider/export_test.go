package provider

import (
	"context"
	"reflect"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/config"
)

var (
	InHCL       = inHCL
	ReportError = reportError
)

// A Block is what users can write in one kind of block.
type Block struct {
	Kind, Type string
	// Defaults is the struct that holds the arguments, and Arguments are its fields.
	Defaults  reflect.Value
	Arguments []reflect.StructField
}

func (m model[In, Out]) block(kind string) Block {
	omitted := func(f reflect.StructField) bool { return slices.Contains(m.omit, config.Key(f)) }
	return Block{kind, m.typeName(), reflect.ValueOf(m.defaults), slices.DeleteFunc(config.Settings(reflect.TypeFor[In]()), omitted)}
}

func blocksOf[T any](kind string, constructors []func() T) []Block {
	return each(constructors, func(construct func() T) Block {
		return any(construct()).(interface{ block(kind string) Block }).block(kind)
	})
}

// Blocks lists the provider's own block, and every one that it serves.
func Blocks(ctx context.Context) []Block {
	p := New()
	own := Block{"provider", typeName, reflect.ValueOf(defaultSettings()), config.Settings(reflect.TypeFor[settings]())}
	return slices.Concat([]Block{own},
		blocksOf("resource", p.Resources(ctx)), blocksOf("data", p.DataSources(ctx)), blocksOf("action", p.Actions(ctx)))
}
