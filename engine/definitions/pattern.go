package definitions

import (
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dlclark/regexp2/v2"
)

// matchTimeout ends a match that backtracks without bound. Names are short, so
// no sound pattern comes near it.
const matchTimeout = 2 * time.Second

// patterns compiles each pattern once. The broker's patterns are PCRE, and look-ahead as
// in ^(?!amq\.) is common, so package regexp will not do.
type patterns struct{ compiled sync.Map }

type pattern struct {
	regexp   *regexp2.Regexp
	unusable atomic.Bool
}

func (p *patterns) get(text string) *pattern {
	if cached, ok := p.compiled.Load(text); ok {
		return cached.(*pattern)
	}
	compiled, err := compilePCRE(text)
	entry := &pattern{regexp: compiled}
	if err == nil {
		compiled.MatchTimeout = matchTimeout
	}
	entry.unusable.Store(err != nil)
	p.compiled.Store(text, entry)
	return entry
}

func (p *patterns) match(text, name string) bool {
	entry := p.get(text)
	if entry.unusable.Load() {
		return false
	}
	matched, err := entry.regexp.MatchString(name)
	if err != nil {
		entry.unusable.Store(true)
	}
	return matched
}

// literalStart finds the plain characters after a pattern's ^.
var literalStart = regexp.MustCompile(`^\^((?:[\w:/-]|\\[.-])+)`)

// Prefix returns text that every name the policy matches starts with, or "".
func (p Policy) Prefix() string {
	found := literalStart.FindStringSubmatch(p.Pattern)
	if found == nil || strings.Contains(p.Pattern, "|") {
		return ""
	}
	prefix := strings.ReplaceAll(found[1], `\`, "")
	// A quantifier, even behind a comment, makes the last character optional.
	if rest := p.Pattern[len(found[0]):]; rest != "" && strings.ContainsAny(rest[:1], "?*{(\\") {
		return prefix[:len(prefix)-1]
	}
	return prefix
}

// CanEvaluate reports whether a pattern compiles, and no match of it has timed
// out. Any other pattern is taken to match nothing.
func (t *Topology) CanEvaluate(pattern string) bool { return !t.patterns.get(pattern).unusable.Load() }
