package definitions

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

const redacted = "***"

var (
	word = regexp.MustCompile(`[[:alnum:]]+`)
	// encoded finds the forms in which Erlang prints what is not ASCII: as it is,
	// with escapes, or as a list of bytes.
	encoded = regexp.MustCompile(`[^[:ascii:]]+|\\+(?:\d{3}|x\{\w+\})|\d+(?:,(?:\s|\\n)*\d+)+`)
	// redactedRun finds the punctuation between the words of one secret.
	redactedRun   = regexp.MustCompile(`\*\*\*(?:[^[:alnum:]]*\*\*\*)+`)
	percentEscape = regexp.MustCompile(`%[[:xdigit:]]{2}`)
)

// RedactText removes the objects' secrets from a text that may quote them. It
// goes word by word, because a broker quotes a value in pieces, and with escapes.
func RedactText(text string, objects []Object) string {
	if !slices.ContainsFunc(objects, Object.Secret) {
		return text
	}
	var secrets []string
	for _, o := range objects {
		fields := o.Fields.Only("value")
		if o.Kind == KindUser {
			fields = o.Fields.Only("password", "password_hash")
		}
		for _, value := range fields.Leaves() {
			if secret := fmt.Sprint(value); o.Secret() && value != nil && shapeOf(value) != aBoolean {
				secrets = append(secrets, word.FindAllString(strings.ToLower(secret+" "+unescape(secret)), -1)...)
			}
		}
	}
	text = word.ReplaceAllStringFunc(encoded.ReplaceAllString(text, redacted), func(found string) string {
		lower := strings.ToLower(found)
		// An escape such as \n joins its letter to the next word.
		if slices.Contains(secrets, lower) || len(lower) > 3 && slices.Contains(secrets, lower[1:]) {
			return redacted
		}
		return found
	})
	return redactedRun.ReplaceAllString(text, redacted)
}

// unescape decodes what it can of a URI, which may be malformed.
func unescape(text string) string {
	return percentEscape.ReplaceAllStringFunc(text, func(escape string) string {
		decoded, _ := url.PathUnescape(escape) // The pattern admits only valid escapes.
		return decoded
	})
}
