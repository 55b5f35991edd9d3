package topology

import (
	"fmt"
	"maps"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// patterns is a setting that gives values to queues by patterns of their names.
type patterns[V any] struct {
	*Diff

	path   string
	values map[string]V
	// wildcards are the keys that are more than a name. A setting may name each of ten thousand queues.
	wildcards []string
}

// isPlainName reports whether a pattern matches only its own text.
func isPlainName(pattern string) bool {
	name, isLiteral := config.Literal(pattern)
	return isLiteral && name == pattern
}

// newPatterns refuses a pattern that matches no queue in the backup, because a typing mistake would look like success.
func newPatterns[V any](d *Diff, path string, values map[string]V, all, selected []definitions.Object) patterns[V] {
	keys := slices.Sorted(maps.Keys(values))
	p := patterns[V]{Diff: d, path: path, values: values, wildcards: slices.DeleteFunc(slices.Clone(keys), isPlainName)}
	known, used := p.matchedBy(all), p.matchedBy(selected)
	names := (&definitions.Document{Objects: all}).Names(definitions.KindQueue)
	for _, pattern := range keys {
		if !known[pattern] {
			d.Refuse(path, fmt.Sprintf("%q matches no queue that it could change", pattern),
				config.Suggest(pattern, names, "use the queue's name in the backup, or remove the pattern"))
		} else if !used[pattern] {
			d.Warn("%s: %q has no effect, because it matches no queue that this restore creates", path, pattern)
		}
	}
	return p
}

func (p patterns[V]) matchedBy(queues []definitions.Object) map[string]bool {
	matched := map[string]bool{}
	for _, o := range queues {
		for _, pattern := range p.matching(o.Name()) {
			matched[pattern] = true
		}
	}
	return matched
}

func (p patterns[V]) matching(queue string) []string {
	found := slices.DeleteFunc(slices.Clone(p.wildcards), func(pattern string) bool { return !config.MatchAny([]string{pattern}, queue) })
	if _, isNamed := p.values[queue]; isNamed && isPlainName(queue) {
		found = append(found, queue)
	}
	return found
}

// choice returns what the narrowest pattern says about one thing of a queue, and refuses patterns that disagree.
func choice[V any, C comparable](p patterns[V], queue, thing string, says func(V) (C, bool)) (chosen C, found bool) {
	deciding := config.Narrowest(slices.DeleteFunc(p.matching(queue), func(pattern string) bool {
		_, speaks := says(p.values[pattern])
		return !speaks
	}))
	for i, pattern := range deciding {
		value, _ := says(p.values[pattern])
		if i > 0 && value != chosen {
			p.Refuse(p.path, fmt.Sprintf("%q and %q disagree about the %s of queue %q, and neither pattern is narrower", deciding[0], pattern, thing, queue),
				"add the queue's own name with the value that you want, or narrow one of the patterns")
			break
		}
		chosen = value
	}
	return chosen, len(deciding) > 0
}
