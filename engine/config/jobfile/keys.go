package jobfile

import (
	"reflect"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml/ast"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// entry is one key of a mapping, with its value.
type entry struct {
	key   string
	line  int
	value ast.Node
}

// entries lists a mapping's own keys, then those that it merges in with <<.
func (d *decoder) entries(node ast.Node, at place) []entry {
	mapping, ok := node.(*ast.MappingNode)
	if !ok {
		d.reportUnread(at, "must be a section of indented key: value lines, with a space after each colon")
		return nil
	}
	var own, merged []entry
	firstLine := map[string]int{}
	for _, pair := range mapping.Values {
		here := place{at.path, lineOf(pair.Key)}
		if pair.Key.IsMergeKey() {
			merged = append(merged, d.merge(pair.Value, here)...)
			continue
		}
		key, ok := scalarText(pair.Key)
		d.spent += nodeCost + len(key)
		switch {
		case !ok:
			d.reportUnread(here, "has a key that is not plain text. Put quotes around it")
		case firstLine[key] > 0:
			d.report(here, "repeats the key of line %d. Remove one of them", firstLine[key])
		default:
			firstLine[key] = here.line
			own = append(own, entry{key: key, line: here.line, value: pair.Value})
		}
	}
	for _, e := range merged {
		if d.spent += nodeCost; firstLine[e.key] == 0 {
			firstLine[e.key] = e.line
			own = append(own, e)
		}
	}
	return own
}

func (d *decoder) merge(node ast.Node, at place) []entry {
	switch node := d.resolve(node, at).(type) {
	case nil:
		return nil
	case *ast.SequenceNode:
		var all []entry
		for _, item := range node.Values {
			all = append(all, d.merge(item, at)...)
		}
		return all
	default:
		return d.entries(node, at)
	}
}

var keyForm = regexp.MustCompile(`^[A-Za-z_][\w. -]{0,48}$`)

func (d *decoder) reportUnknown(e entry, keys []string, section place) {
	at := place{section.path, e.line}
	nearest, isNear := config.Nearest(e.key, keys)
	sections := sectionsWith(e.key, reflect.TypeFor[config.Job](), place{})

	// A password with a comma or a missing space can be parsed as a key.
	isKey := keyForm.MatchString(e.key) && (isNear || len(sections) > 0 || e.value.Type() != ast.NullType)
	switch {
	case !isKey:
		d.report(at, "has an unknown key. If it is part of a value, put quotes around that value")
	case len(sections) > 0:
		d.report(at, "unknown key %q. Check the indentation, because the key belongs %s", e.key, strings.Join(sections, " or "))
	default:
		d.report(at, "unknown key %q; %s", e.key, config.SuggestKey(e.key, keys))
		if isNear {
			d.unread[section.child(nearest, e.line).path] = true
		}
	}
}

// sectionsWith says in which sections key is a setting.
func sectionsWith(key string, section reflect.Type, at place) []string {
	if section.Kind() == reflect.Pointer {
		section = section.Elem()
	}
	if section.Kind() != reflect.Struct {
		return nil
	}
	var sections []string
	for _, setting := range config.Settings(section) {
		switch {
		case config.Key(setting) != key:
		case at.path == "":
			sections = append(sections, "at the top level")
		default:
			sections = append(sections, "under "+at.path)
		}
		sections = append(sections, sectionsWith(key, setting.Type, at.child(config.Key(setting), 0))...)
	}
	return sections
}
