package config

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// MatchAny reports whether name matches one of the patterns. In a pattern, * is any run of
// characters and ? is one, and [*] and [?] are those characters themselves. All else is
// literal, because brackets, backslashes and slashes are ordinary in queue names.
func MatchAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return match(pattern, name) })
}

// Literal returns the only name that a pattern matches, if it has no wildcard.
func Literal(pattern string) (name string, isLiteral bool) {
	name = expand(pattern, "", "")
	return name, name == expand(pattern, "*", "?")
}

// SpellsOut reports whether one of the patterns is the name itself, with or without escapes.
func SpellsOut(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return expand(pattern, "*", "?") == name })
}

// expand returns the name that results when texts take the place of a pattern's wildcards.
func expand(pattern, forStar, forOne string) string {
	var name strings.Builder
	for pattern != "" {
		token := firstToken(pattern)
		switch pattern = pattern[len(token):]; {
		case token == "*":
			token = forStar
		case token == "?":
			token = forOne
		case isEscape(token):
			token = token[1:2]
		}
		name.WriteString(token)
	}
	return name.String()
}

// match backtracks to the last star only, so no pattern takes exponential time.
func match(pattern, name string) bool {
	var afterStar, retryAt string
	starred := false
	for name != "" {
		want, got := firstToken(pattern), firstChar(name)
		switch {
		case want == "*":
			pattern = pattern[1:]
			starred, afterStar, retryAt = true, pattern, name
		case want == "?" || want == got || isEscape(want) && want[1:2] == got:
			pattern, name = pattern[len(want):], name[len(got):]
		case starred:
			retryAt = retryAt[len(firstChar(retryAt)):]
			pattern, name = afterStar, retryAt
		default:
			return false
		}
	}
	return strings.Trim(pattern, "*") == ""
}

const escapeLength = len("[*]")

func isEscape(token string) bool { return token == "[*]" || token == "[?]" }

func firstToken(pattern string) string {
	if token := pattern[:min(len(pattern), escapeLength)]; isEscape(token) {
		return token
	}
	return firstChar(pattern)
}

func firstChar(s string) string {
	_, size := utf8.DecodeRuneInString(s)
	return s[:size]
}
