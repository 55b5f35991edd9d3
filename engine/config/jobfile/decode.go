package jobfile

import (
	"encoding"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// A small file can stand for a huge one through aliases, so decoding has a
// budget: the bytes of each value, and a fixed cost for each node.
const (
	decodeBudget = 8 << 20
	nodeCost     = 64
)

type decoder struct {
	file     *File
	options  Options
	aliases  map[*ast.AliasNode]ast.Node
	spent    int
	problems []*Error
	// unread has the settings that were written but could not be read.
	unread map[string]bool
}

// place is a setting's dotted name and line.
type place struct {
	path string
	line int
}

func (p place) child(key string, line int) place {
	return place{path: strings.TrimPrefix(p.path+"."+key, "."), line: line}
}

// parent returns the section that a setting is in, or "" at the top level.
func parent(path string) string { return path[:max(0, strings.LastIndex(path, "."))] }

func (d *decoder) exhausted() bool { return d.spent > decodeBudget }

func (d *decoder) report(at place, format string, args ...any) {
	d.problems = append(d.problems, &Error{File: d.file.name, Line: at.line, Path: at.path, Problem: fmt.Sprintf(format, args...)})
}

// reportUnread reports a value that could not be read.
func (d *decoder) reportUnread(at place, format string, args ...any) {
	d.report(at, format, args...)
	d.unread[at.path] = true
}

// alreadyReported reports whether a validation error at path would only repeat an error
// that the decoder has found.
func (d *decoder) alreadyReported(path string) bool {
	for !d.unread[path] {
		if path == "" {
			return false
		}
		path = parent(path)
	}
	return true
}

// resolve follows anchors, aliases and tags. It returns nil after an error.
// It names none of them, as each may be a password that lacks its quotes.
func (d *decoder) resolve(node ast.Node, at place) ast.Node {
	const remedy = ". If the value is text that starts with %s, put quotes around it"
	if d.spent += nodeCost; d.exhausted() {
		return nil
	}
	switch node := node.(type) {
	case *ast.AnchorNode:
		if node.Value.Type() != ast.NullType {
			return d.resolve(node.Value, at)
		}
		d.reportUnread(at, "is a YAML anchor with no value"+remedy, "&")
	case *ast.AliasNode:
		if target := d.aliases[node]; target != nil {
			return d.resolve(target, at)
		}
		d.reportUnread(at, "is a YAML alias with no anchor before it"+remedy, "*")
	case *ast.TagNode:
		if slices.Contains([]string{"!!str", "!!int", "!!bool", "!!map", "!!seq", "!!null"}, node.Start.Value) {
			return d.resolve(node.Value, at)
		}
		d.reportUnread(at, "has a YAML tag that is not supported"+remedy, "!")
	default:
		return node
	}
	return nil
}

// decode sets a setting from its node. A null leaves the default.
func (d *decoder) decode(node ast.Node, setting reflect.Value, at place) {
	if node = d.resolve(node, at); node == nil {
		return
	}
	if node.Type() == ast.NullType {
		// A template that writes out an empty search leaves the bare key.
		if at.path == filterPath || parent(at.path) == filterPath {
			d.reportUnread(at, config.SelectsEveryMessage)
		}
		return
	}
	if at.path != "" {
		d.file.lines[at.path] = at.line
	}
	if setting.Kind() == reflect.Pointer {
		setting.Set(newDefault(setting.Type().Elem()))
		setting = setting.Elem()
	}
	switch setting.Kind() {
	case reflect.Struct:
		d.decodeSection(node, setting, at)
	case reflect.Map:
		d.decodeMap(node, setting, at)
	case reflect.Slice:
		d.decodeList(node, setting, at)
	default:
		if text, ok := d.text(node, at); ok {
			d.assign(text, setting, at)
		}
	}
}

func newDefault(t reflect.Type) reflect.Value {
	switch t {
	case reflect.TypeFor[config.OffsetStorage]():
		return reflect.ValueOf(new(config.DefaultOffsetStorage()))
	case reflect.TypeFor[config.Metrics]():
		return reflect.ValueOf(new(config.DefaultMetrics()))
	}
	return reflect.New(t)
}

func (d *decoder) decodeSection(node ast.Node, section reflect.Value, at place) {
	settings, keys := config.Settings(section.Type()), config.Keys(section.Type())
	for _, e := range d.entries(node, at) {
		switch i, here := slices.Index(keys, e.key), at.child(e.key, e.line); {
		case i < 0:
			d.reportUnknown(e, keys, at)
		case !slices.Contains(d.options.Unused, here.path) && d.options.Flags[here.path] == "":
			d.decode(e.value, section.FieldByIndex(settings[i].Index), here)
		}
	}
}

func (d *decoder) decodeMap(node ast.Node, setting reflect.Value, at place) {
	setting.Set(reflect.MakeMap(setting.Type()))
	for _, e := range d.entries(node, at) {
		here := place{at.path, e.line}
		key, keyOK := d.expand(e.key, here)
		value, valueOK := d.mapValue(e.value, setting.Type().Elem(), here)
		if setting.MapIndex(reflect.ValueOf(key)).IsValid() {
			d.reportUnread(here, "has the same key twice once variables are filled in. Remove one of them")
		} else if keyOK && valueOK {
			setting.SetMapIndex(reflect.ValueOf(key), value)
		}
	}
}

func (d *decoder) mapValue(node ast.Node, t reflect.Type, at place) (reflect.Value, bool) {
	switch t.Kind() {
	case reflect.String:
		text, ok := d.item(node, at)
		return reflect.ValueOf(text).Convert(t), ok
	case reflect.Map:
		inner := reflect.New(t).Elem()
		if node = d.resolve(node, at); node != nil {
			d.decodeMap(node, inner, at)
		}
		return inner, node != nil
	default:
		value, ok := d.argument(node, at)
		return reflect.ValueOf(value), ok
	}
}

func (d *decoder) decodeList(node ast.Node, setting reflect.Value, at place) {
	list, ok := node.(*ast.SequenceNode)
	if !ok {
		d.reportUnread(at, `must be a list. Write it as ["first", "second"]`)
		return
	}
	setting.Set(reflect.MakeSlice(setting.Type(), 0, len(list.Values)))
	for _, item := range list.Values {
		if text, ok := d.item(item, place{at.path, lineOf(item)}); ok {
			setting.Set(reflect.Append(setting, reflect.ValueOf(text).Convert(setting.Type().Elem())))
		}
	}
}

// item reads a value in a list or map, where there is no default to fall back on.
func (d *decoder) item(node ast.Node, at place) (string, bool) {
	if node = d.resolve(node, at); node == nil {
		return "", false
	}
	if node.Type() == ast.NullType {
		d.reportUnread(at, "has an entry with no value. Fill it in or remove it, or put quotes around a value such as null")
		return "", false
	}
	return d.text(node, at)
}

// text returns a scalar with its variables filled in.
func (d *decoder) text(node ast.Node, at place) (string, bool) {
	text, ok := scalarText(node)
	if !ok {
		d.reportUnread(at, "must be a single value, not a list or a section. If it is text that starts with [ or {, put quotes around it")
		return "", false
	}
	if node.GetToken().Type == token.StringType && curlyQuoted.MatchString(text) {
		d.reportUnread(at, "is in curly quotes, which YAML reads as part of the value. Replace them with straight quotes")
		return "", false
	}
	return d.expand(text, at)
}

var curlyQuoted = regexp.MustCompile(`^[“„‘].*[”“’]$`)

// scalarText returns a scalar as it was written, so that 012345 stays 012345.
func scalarText(node ast.Node) (string, bool) {
	switch node := node.(type) {
	case *ast.LiteralNode:
		return node.Value.Value, true
	case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode, *ast.InfinityNode, *ast.NanNode, *ast.NullNode:
		return node.GetToken().Value, true
	}
	return "", false
}

func (d *decoder) assign(text string, setting reflect.Value, at place) {
	if parser, ok := setting.Addr().Interface().(encoding.TextUnmarshaler); ok {
		if err := parser.UnmarshalText([]byte(text)); err != nil {
			d.reportUnread(at, "%v", err)
		}
		return
	}
	switch setting.Kind() {
	case reflect.String:
		setting.SetString(text)
	case reflect.Bool:
		switch strings.ToLower(text) {
		case "true", "yes", "on":
			setting.SetBool(true)
		case "false", "no", "off":
			setting.SetBool(false)
		default:
			d.reportUnread(at, "must be true or false")
		}
	default:
		number, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, setting.Type().Bits())
		if err != nil {
			d.reportUnread(at, "must be a whole number of at most 18 digits, with no unit or separator")
			return
		}
		setting.SetInt(number)
	}
}
