package config

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

const variablePrefix = "RABBITMQBACKUP_"

// Variable returns the environment variable behind the setting at a dotted path. The provider's
// source_broker and a job's source have the same variables, and so have the two targets.
func Variable(path string) string {
	return variablePrefix + strings.ToUpper(strings.NewReplacer("_broker.", "_", ".", "_").Replace(path))
}

// VariablePaths lists the settings of a job that have a variable.
func VariablePaths() (paths []string) {
	withEverySection().EachSetting(func(path string, _ reflect.Value) {
		section, key, _ := strings.Cut(path, ".")
		if slices.Contains([]string{"source", "target", "storage", "encryption", "offset_storage"}, section) && !strings.HasPrefix(key, "queues.") {
			paths = append(paths, path)
		}
	})
	return paths
}

func withEverySection() *Job {
	return &Job{Source: new(Source), Target: new(Broker), OffsetStorage: new(OffsetStorage)}
}

// SetFromVariable sets one setting from the text of its variable. Its error does not quote the text, which may be a secret.
func SetFromVariable(setting reflect.Value, text string) error {
	if setting.Kind() == reflect.Pointer {
		setting.Set(reflect.New(setting.Type().Elem()))
		setting = setting.Elem()
	}
	const mustBe = "is set by an environment variable, whose value must be "
	switch setting.Kind() {
	case reflect.String:
		setting.SetString(text)
	case reflect.Slice:
		setting.Set(reflect.ValueOf(strings.Fields(strings.ReplaceAll(text, ",", " "))))
	case reflect.Bool:
		on, err := strconv.ParseBool(strings.TrimSpace(text))
		if err != nil {
			return errors.New(mustBe + "true or false")
		}
		setting.SetBool(on)
	default:
		number, err := strconv.ParseInt(strings.TrimSpace(text), 10, setting.Type().Bits())
		if err != nil {
			return errors.New(mustBe + "a whole number")
		}
		setting.SetInt(number)
	}
	return nil
}

// UnknownVariables describes the variables that have the prefix but match no setting. environ is as [os.Environ] returns it.
func UnknownVariables(environ []string) (lines []string) {
	// Only the provider has an executor to name, but one shell often serves both front ends.
	known := []string{Variable("executor.path")}
	for _, path := range VariablePaths() {
		known = append(known, Variable(path))
	}
	for _, variable := range slices.Sorted(slices.Values(environ)) {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, variablePrefix) && !slices.Contains(known, name) {
			lines = append(lines, fmt.Sprintf("The environment variable %s matches no setting; %s", name, Suggest(name, known, "correct its name or unset it")))
		}
	}
	return lines
}
