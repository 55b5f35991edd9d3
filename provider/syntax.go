package provider

import (
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// The engine names settings as a job file does, also in the texts that a manifest stores.

// renames turns the start of a setting's path in a job into its start in Terraform.
// The first match is used.
var renames = [][2]string{
	{"source.queues", "queues"},
	{"source", sourceSection},
	{"target", targetSection},
	{"backup.", ""},
	{"restore.", ""},
}

// flags has what takes the place of each executor flag that a remedy names.
var flags = map[string]string{"--identity": "Terraform's file function"}

// choices are the words that a remedy may give as the value of a setting.
var choices = []string{
	string(config.NonemptyFail), string(config.NonemptyAppend), string(config.ConflictKeep), string(config.ConflictOverwrite),
	string(config.UserIDDrop), string(config.PublishExchange), string(config.PublishDirect), string(config.PublishReplay),
	string(config.VerifyCount), string(config.VerifyContent), config.CheckpointSQLite, config.CheckpointMemory, config.Latest,
	string(config.BackedUpAt), string(config.PublishedAt), string(config.StoredAt), string(config.ArrivedAt),
}

// jobSyntax matches a word, with its value if it has one. It matches quoted names and
// shell words whole, because they are the user's text and must stay as they are.
var jobSyntax = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|[ =]'[^'\n]*'|` +
	`([\w/@~-]+(?:\.[\w/@~-]+)*)(?:: (?:(true\b|false\b|[{[])|(` + strings.Join(choices, "|") + `|\d{4}-[\d-]+T[\d:.]+Z)\b))?`)

// settingNames has every setting of a job, by its path and by its key alone.
var settingNames = sync.OnceValue(func() map[string]bool {
	names := map[string]bool{}
	var add func(section reflect.Type, prefix string)
	add = func(section reflect.Type, prefix string) {
		for _, field := range config.Settings(section) {
			key, t := config.Key(field), field.Type
			if t.Kind() == reflect.Pointer {
				t = t.Elem()
			}
			if t.Kind() == reflect.Struct {
				add(t, prefix+key+".")
			} else {
				names[key] = true
			}
			// Without a dot, a section's name, such as "target", is a word of the sentence.
			if prefix != "" {
				names[prefix+key] = true
			}
		}
	}
	add(reflect.TypeFor[config.Job](), "")
	return names
})

// attributeName returns the dotted Terraform name of a job's setting.
func attributeName(setting string) string {
	for _, rename := range renames {
		if rest, ok := strings.CutPrefix(setting, rename[0]); ok {
			return rename[1] + rest
		}
	}
	return setting
}

// inHCL rewrites the settings and flags in an engine text as a Terraform user writes them.
func inHCL(text string) string {
	return jobSyntax.ReplaceAllStringFunc(text, func(match string) string {
		parts := jobSyntax.FindStringSubmatch(match)
		name, literal, word := parts[1], parts[2], parts[3]
		if replacement, isFlag := flags[match]; isFlag {
			return replacement
		}
		if !settingNames()[name] {
			return match
		}
		switch name = attributeName(name); {
		case literal != "":
			return name + " = " + literal
		case word != "":
			return name + " = " + strconv.Quote(word)
		default:
			return name
		}
	})
}
