package config

import (
	"fmt"
	"slices"
	"strings"
)

// SuggestKey returns the remedy for a key that is not among a section's keys. It offers the
// nearest in spelling, or else those that share the most words with it, and never a long list.
func SuggestKey(key string, keys []string) string {
	const maxOffered, maxListed = 3, 6
	if nearest, ok := Nearest(key, keys); ok {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	if len(keys) <= maxListed {
		return "use one of " + strings.Join(keys, ", ")
	}
	var offered []string
	most, words := 1, wordsOf(key)
	for _, candidate := range keys {
		shared := len(slices.DeleteFunc(wordsOf(candidate), func(word string) bool { return !slices.Contains(words, word) }))
		if shared > most {
			most, offered = shared, nil
		}
		if shared == most {
			offered = append(offered, fmt.Sprintf("%q", candidate))
		}
	}
	if len(offered) == 0 {
		return "remove it, or look up its name in the documentation"
	}
	return "did you mean " + strings.Join(offered[:min(len(offered), maxOffered)], " or ") + "?"
}

// wordsOf makes no difference between a word and its plural.
func wordsOf(key string) []string {
	words := strings.FieldsFunc(strings.ToLower(key), func(r rune) bool { return strings.ContainsRune("_-. ", r) })
	for i, word := range words {
		words[i] = strings.TrimSuffix(word, "s")
	}
	return words
}
