package terminal

import "strings"

// Sentences joins a cause and its remedy, if there is one, as two sentences.
func Sentences(cause, remedy string) string {
	if remedy == "" {
		return cause
	}
	return cause + ". " + strings.ToUpper(remedy[:1]) + remedy[1:]
}
