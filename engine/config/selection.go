package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// QueueType is a kind of RabbitMQ queue.
type QueueType string

// The queue types that can be backed up.
const (
	Classic QueueType = "classic"
	Quorum  QueueType = "quorum"
	Stream  QueueType = "stream"
)

// Selection picks queues. An empty list means no restriction.
type Selection struct {
	Include        []string    `json:"include,omitempty"      doc:"Queue names to include; * and ? are wildcards."`
	Exclude        []string    `json:"exclude,omitempty"      doc:"Queue names to leave out of every virtual host, applied after include."`
	ExcludeInVhost []string    `json:"exclude_in_vhost,omitempty" doc:"Queues to leave out of one virtual host only, as VHOST/QUEUE: shop/orders, or //orders for the vhost /. QUEUE may have wildcards."`
	Vhosts         []string    `json:"vhosts,omitempty"       doc:"Virtual hosts to include."`
	Types          []QueueType `json:"types,omitempty"        doc:"Queue types to include: classic, quorum, stream."`
	MinMessages    int64       `json:"min_messages,omitempty" doc:"Leave out queues with fewer messages than this."`
	Shard          Shard       `json:"shard,omitempty"        doc:"One stable part of these queues, counted from 0: 2/8 is the third of eight."`
}

// QueueRef names a queue that a selection could pick.
type QueueRef struct {
	Vhost, Name string
	Type        QueueType
}

// Matches applies every rule but MinMessages, which needs the queue's depth.
func (s Selection) Matches(vhost, name string, t QueueType) bool {
	return s.inScope(vhost, t) &&
		(len(s.Include) == 0 || MatchAny(s.Include, name)) &&
		!MatchAny(s.Exclude, name) &&
		!slices.ContainsFunc(s.ExcludeInVhost, func(entry string) bool { return matchInVhost(entry, vhost, name) }) &&
		s.Shard.Has(vhost, name)
}

// matchInVhost matches an entry of the form VHOST/PATTERN. Either part may have slashes, so only the vhost tells where to split it.
func matchInVhost(entry, vhost, name string) bool {
	pattern, inVhost := strings.CutPrefix(entry, vhost+"/")
	return inVhost && match(pattern, name)
}

func (s Selection) inScope(vhost string, t QueueType) bool {
	return (len(s.Vhosts) == 0 || slices.Contains(s.Vhosts, vhost)) &&
		(len(s.Types) == 0 || slices.Contains(s.Types, t))
}

// Validate checks the selection by itself; path is its place in the job.
func (s Selection) Validate(path string) error {
	f := findings{section: path}
	checkNames(&f, "include", s.Include)
	checkNames(&f, "exclude", s.Exclude)
	for _, entry := range s.ExcludeInVhost {
		if strings.LastIndex(entry, "/") < 1 {
			f.add("exclude_in_vhost", "%q names no vhost. Write VHOST/QUEUE, such as shop/orders, or //orders for the vhost /", entry)
		}
	}
	checkNames(&f, "vhosts", s.Vhosts)
	for _, t := range s.Types {
		oneOf(&f, "types", t, Classic, Quorum, Stream)
	}
	notNegative(&f, "min_messages", s.MinMessages)
	s.Shard.check(&f)
	return f.err()
}

// Check compares the selection with what exists. A vhost or literal name that
// matches nothing is an error, and so are patterns that together match nothing.
// Otherwise a typing mistake would look like success.
func (s Selection) Check(path string, vhosts []string, queues []QueueRef) error {
	f := findings{section: path}
	for _, vhost := range s.Vhosts {
		if !slices.Contains(vhosts, vhost) {
			f.add("vhosts", "found no vhost %q that the user may see; %s", vhost,
				Suggest(vhost, vhosts, "correct the name, or give the user permissions on it"))
		}
	}

	var names, namesInScope []string
	for _, q := range queues {
		names = append(names, q.Name)
		if s.inScope(q.Vhost, q.Type) {
			namesInScope = append(namesInScope, q.Name)
		}
	}
	for _, pattern := range s.Include {
		switch name, isLiteral := Literal(pattern); {
		case !isLiteral || slices.Contains(namesInScope, name):
		case slices.Contains(names, name):
			f.add("include", "queue %q is outside the selected vhosts and types. Add its vhost and type to the selection, or remove the name", name)
		default:
			f.add("include", "found no queue %q; %s", name, Suggest(name, names, "correct the name or remove it"))
		}
	}

	restricts := len(s.Include) > 0 && !slices.Contains(s.Include, "*")
	included := func(name string) bool { return MatchAny(s.Include, name) }
	if len(f.errs) == 0 && restricts && !slices.ContainsFunc(namesInScope, included) {
		f.add("include", "no queue in the selected vhosts and types matches %q. Correct the patterns. For a * or ? in a name, write [*] or [?]", s.Include)
	}
	return f.err()
}

// CheckExclude reports literal names in Exclude and ExcludeInVhost that match nothing. It is
// separate from Check because a live broker's queues come and go: a backup only warns.
func (s Selection) CheckExclude(path string, queues []QueueRef) error {
	f := findings{section: path}
	check := func(key string, excluded []string, nameOf func(QueueRef) string) {
		names := make([]string, len(queues))
		for i, q := range queues {
			names[i] = nameOf(q)
		}
		for _, pattern := range excluded {
			if name, isLiteral := Literal(pattern); isLiteral && !slices.Contains(names, name) {
				f.add(key, "found no queue %q; %s", name, Suggest(name, names, "correct the name or remove it"))
			}
		}
	}
	check("exclude", s.Exclude, func(q QueueRef) string { return q.Name })
	check("exclude_in_vhost", s.ExcludeInVhost, func(q QueueRef) string { return q.Vhost + "/" + q.Name })
	for _, entry := range s.ExcludeInVhost {
		if _, isLiteral := Literal(entry); !isLiteral && !slices.ContainsFunc(queues, func(q QueueRef) bool { return strings.HasPrefix(entry, q.Vhost+"/") }) {
			f.add("exclude_in_vhost", "found no queue in the vhost of %q. Write the vhost's exact name, without wildcards", entry)
		}
	}
	return f.err()
}

// maxNameBytes is the size of an AMQP short string.
const maxNameBytes = 255

func checkNames(f *findings, key string, names []string) {
	for _, name := range names {
		switch {
		case name == "":
			f.add(key, "has an empty name. Fill it in or remove it")
		case len(name) > maxNameBytes:
			f.add(key, "has a name of %d bytes, but RabbitMQ allows at most %d. Shorten the name", len(name), maxNameBytes)
		}
	}
}

// Nearest returns the candidate that name is most likely a misspelling of.
func Nearest(name string, candidates []string) (string, bool) {
	tolerance := min(max(2, len(name)/3), 8, len(name)-1)
	best, bestDistance := "", tolerance+1
	for _, candidate := range candidates {
		if max(len(name)-len(candidate), len(candidate)-len(name)) > tolerance {
			continue
		}
		distance := levenshtein.Distance(strings.ToLower(name), strings.ToLower(candidate), nil)
		if distance < bestDistance || distance == bestDistance && candidate < best {
			best, bestDistance = candidate, distance
		}
	}
	return best, bestDistance <= tolerance
}

// Suggest returns the remedy for a name that is not among the candidates: the
// nearest one as a question, or otherwise.
func Suggest(name string, candidates []string, otherwise string) string {
	if nearest, ok := Nearest(name, candidates); ok {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return otherwise
}
