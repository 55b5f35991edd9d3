package config

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agext/levenshtein"
)

// MatchAny reports whether name matches one of the patterns. In a pattern, *
// is any run of characters and ? is one; all else is literal, because brackets,
// backslashes and slashes are ordinary in queue names.
func MatchAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return match(pattern, name) })
}

func isLiteral(pattern string) bool { return !strings.ContainsAny(pattern, "*?") }

// match backtracks to the last star only, so no pattern takes exponential time.
func match(pattern, name string) bool {
	var afterStar, retryAt string
	starred := false
	for name != "" {
		want, got := firstChar(pattern), firstChar(name)
		switch {
		case want == "*":
			pattern = pattern[1:]
			starred, afterStar, retryAt = true, pattern, name
		case want == "?" || want == got:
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

func firstChar(s string) string {
	_, size := utf8.DecodeRuneInString(s)
	return s[:size]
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
	if bestDistance > tolerance {
		return "", false
	}
	return best, true
}

// Suggest returns the remedy for a name that is not among the candidates: the
// nearest one as a question, or otherwise.
func Suggest(name string, candidates []string, otherwise string) string {
	if nearest, ok := Nearest(name, candidates); ok {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return otherwise
}
