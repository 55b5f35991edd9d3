package main

import (
	"io"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// wording has what to say in place of each YAML key that the engine's messages name. The nil wording changes nothing.
type wording map[string]string

const identityPath = "encryption.identity"

// wordingWithFile keeps the keys, but for one: a private key is rarely kept in a job's file.
func wordingWithFile(flags map[string]string) wording {
	if flags[identityPath] == "" {
		return nil
	}
	return wording{identityPath: "--identity FILE or " + identityPath}
}

// wordingWithoutFile names the flag or else the variable of each setting. flags has the command's flags, by the paths of their settings.
func wordingWithoutFile(flags map[string]string, sections []string) wording {
	w := wording{"restore.queues": "--queue or --exclude-queue"}
	add := func(path, words string) {
		w[path] = words
		// Remedies leave out the section of a key that cannot be taken for an ordinary word.
		if _, key, _ := strings.Cut(path, "."); strings.ContainsAny(key, "_.") || key == "verify" {
			w[key] = words
		}
	}
	new(config.Default()).EachSetting(func(path string, _ reflect.Value) {
		if key, ok := strings.CutPrefix(path, "restore."); ok {
			key, _, _ = strings.Cut(key, ".")
			if key != "queues" {
				path = "restore." + key
			}
			add(path, path+" (in a --config file)")
		}
	})
	for _, path := range config.VariablePaths() {
		if section, _, _ := strings.Cut(path, "."); slices.Contains(sections, section) {
			add(path, config.Variable(path))
		}
	}
	for path, flag := range flags {
		add(path, "--"+flag)
	}
	add("restore.messages", "--header, --routing-key or --message-id")
	return w
}

// mention matches a quoted name, which is the user's text, or a word with the value that follows it as in YAML.
var mention = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|([\w/=-]+(?:\.[\w/=-]+)*)(?:(: | to )([\w+-]+(?:[:.][\w+-]+)*))?`)

func (w wording) apply(text string) string {
	if w == nil {
		return text
	}
	var out strings.Builder
	for {
		at := mention.FindStringSubmatchIndex(text)
		switch {
		case at == nil:
			return out.String() + text
		case at[2] < 0:
			out.WriteString(text[:at[1]])
			text = text[at[1]:]
			continue
		}
		key, link, value := text[at[2]:at[3]], "", ""
		if at[4] >= 0 {
			link, value = text[at[4]:at[5]], text[at[6]:at[7]]
		}
		words, end := w.of(key, link), at[3]
		if withValue, ok := w.withValue(key, link, value); ok {
			words, end = withValue, at[1]
		}
		out.WriteString(text[:at[0]] + words)
		text = text[end:]
	}
}

func (w wording) of(key, link string) string {
	words, known := w[key]
	switch {
	case !known, key == "verify", key == "user_id": // Without a value, these are a verb and a message's property.
		return key
	case link == ": " && strings.HasSuffix(words, key): // The key leads an error about the place where it is written.
		return key
	}
	return words
}

// withValue writes "key: value" as a flag is typed. After a whole path, a colon starts an error's text instead.
func (w wording) withValue(key, link, value string) (string, bool) {
	flag := w[key]
	isPath := strings.Contains(key, ".") || slices.Contains(keysExcept(), key)
	isValue := link == ": " && !isPath && (key != "user_id" || value == string(config.UserIDDrop)) || link == " to " && value == "true"
	switch {
	case !isValue || !strings.HasPrefix(flag, "--"):
		return "", false
	case value == "true":
		return flag, true
	case value == "false":
		return flag + "=false", true
	}
	return flag + " " + value, true
}

// writer rewords each write, which must hold whole lines.
func (w wording) writer(to io.Writer) io.Writer { return rewordingWriter{w, to} }

type rewordingWriter struct {
	wording wording
	to      io.Writer
}

func (r rewordingWriter) Write(lines []byte) (int, error) {
	if _, err := io.WriteString(r.to, r.wording.apply(string(lines))); err != nil {
		return 0, err
	}
	return len(lines), nil
}
