package jobfile

import (
	"net/url"
	"regexp"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// Timestamp stands for the time in UTC, in the id of a new backup.
const Timestamp = "{timestamp}"

const timestampLayout = "20060102T150405Z"

// placeholder finds an escaped ${, a variable, a stray ${, or the timestamp.
var placeholder = regexp.MustCompile(`\$\$\{|\$\{([A-Za-z_]\w*)\}|\$\{|\{timestamp\}`)

// expand fills in the placeholders of a parsed value, in one pass, so what a
// variable holds is never read as YAML or as another placeholder.
func (d *decoder) expand(text string, at place) (string, bool) {
	var out strings.Builder
	problemsBefore, done := len(d.problems), 0
	for _, match := range placeholder.FindAllStringSubmatchIndex(text, -1) {
		out.WriteString(text[done:match[0]])
		done = match[1]
		value := d.valueOf(text[match[0]:done], at)
		if isVariable := match[2] >= 0; isVariable && strings.HasSuffix(at.path, ".amqp_url") {
			value = escapeInURL(out.String(), value, text[done:])
			d.spent += len(text)
		}
		out.WriteString(value)
		if d.spent += nodeCost + len(value); d.exhausted() {
			return "", false
		}
	}
	out.WriteString(text[done:])
	d.spent += len(text)
	return out.String(), len(d.problems) == problemsBefore
}

func (d *decoder) valueOf(placeholder string, at place) string {
	switch placeholder {
	case "$${":
		return "${"
	case "${":
		d.reportUnread(at, "has a ${ that does not start a variable. Write ${NAME}, with no default, or $${ for the characters themselves")
		return ""
	case Timestamp:
		if at.path == "backup_id" && d.options.Mode == config.ModeBackup {
			d.file.hasGeneratedID = true
			return d.options.Now.UTC().Format(timestampLayout)
		}
		return placeholder
	}
	name := strings.Trim(placeholder, "${}")
	d.file.expanded[name] = true
	value, isSet := d.options.LookupEnv(name)
	if !isSet {
		d.reportUnread(at, "the environment variable %s is not set. Export it, or write the value here", name)
	}
	return value
}

// escapeInURL percent-encodes a variable that stands in a URL's user, password
// or vhost. One that stands for the host, or for the whole URL, is left alone.
func escapeInURL(before, value, after string) string {
	escape := func(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }
	_, sinceScheme, pastScheme := strings.Cut(before, "://")
	restOfUser, _, inUser := strings.Cut(after, "@")
	switch {
	case !pastScheme:
		return value
	case inUser && !strings.Contains(sinceScheme+restOfUser, ":"):
		// With no other place for the password, the variable is user:password.
		return strings.Replace(escape(value), "%3A", ":", 1)
	case inUser || strings.Contains(sinceScheme, "/"):
		return escape(value)
	}
	return value
}
