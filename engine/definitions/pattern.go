package definitions

import (
	"errors"
	"regexp"
	"slices"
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

// pcreToken splits a pattern into quoted text, escapes, classes, the starts of groups, quantifiers and single characters.
var pcreToken = regexp.MustCompile(`(?s)\\Q.*?(?:\\E|$)|\\[pPx]\{[^}]*\}|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]|\(\?<[=!]|\(\??|(?:[*+?]|\{\d+(?:,\d*)?\})[+?]?|.`)

var pcreQuantifier = regexp.MustCompile(`^([*+?]|\{\d+(?:,\d*)?\})([+?]?)$`)

// pcreEscapes has the escapes that regexp2 lacks. In PCRE, an escaped letter with no meaning matches that letter.
var pcreEscapes = map[string]string{
	`\h`: `[\t \xa0]`, `\H`: `[^\t \xa0]`, `\N`: `[^\n]`, `\K`: ``, `\E`: ``,
	`\i`: `i`, `\j`: `j`, `\m`: `m`, `\q`: `q`, `\y`: `y`, `\F`: `F`, `\I`: `I`, `\J`: `J`, `\M`: `M`, `\O`: `O`, `\T`: `T`, `\Y`: `Y`,
}

// compilePCRE rewrites what regexp2 spells differently from the broker, and refuses
// what only regexp2 would accept.
func compilePCRE(pattern string) (*regexp2.Regexp, error) {
	var out []string
	// open has the places in out of the groups that have yet to close.
	// operand is the place of what a quantifier would repeat.
	var open []int
	operand := 0
	isLookBehind := func(at int) bool { return strings.HasPrefix(out[at], "(?<") }
	for _, token := range pcreToken.FindAllString(pattern, -1) {
		if parts := pcreQuantifier.FindStringSubmatch(token); parts != nil {
			isFixed := parts[1][0] == '{' && !strings.Contains(parts[1], ",")
			if !isFixed && slices.ContainsFunc(open, isLookBehind) {
				return nil, errors.New("a look-behind has no fixed length")
			}
			if parts[2] == "+" {
				out, token = slices.Insert(out, operand, "(?>"), parts[1]+")"
			}
			out = append(out, token)
			continue
		}
		operand = len(out)
		replacement, isReplaced := pcreEscapes[token]
		switch {
		case isReplaced:
			token = replacement
		case strings.HasPrefix(token, `\Q`):
			token = regexp.QuoteMeta(strings.TrimSuffix(token[len(`\Q`):], `\E`))
		case token[0] == '(':
			open = append(open, len(out))
		case token == ")" && len(open) > 0:
			operand, open = open[len(open)-1], open[:len(open)-1]
		}
		out = append(out, token)
	}
	return regexp2.Compile(strings.Join(out, ""), regexp2.RE2)
}
