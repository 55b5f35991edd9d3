package main

import (
	"errors"
	"maps"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// labelsFlag gathers repeated --label flags. Unlike the flag library's maps, it
// does not split a value at its commas.
type labelsFlag map[string]string

func (l *labelsFlag) String() string { return terminal.Labels(*l) }

func (*labelsFlag) Type() string { return "name=value" }

func (l *labelsFlag) Set(label string) error {
	name, value, ok := strings.Cut(label, "=")
	if !ok || name == "" {
		return errors.New("write name=value")
	}
	if _, repeated := (*l)[name]; repeated {
		return errors.New("this label is given twice. Give each label once")
	}
	*l = labelsFlag{name: value}.mergedInto(*l)
	return nil
}

// mergedInto merges the flags' labels into others. The flags take precedence.
func (l labelsFlag) mergedInto(others map[string]string) map[string]string {
	if len(l) == 0 {
		return others
	}
	all := map[string]string{}
	maps.Copy(all, others)
	maps.Copy(all, l)
	return all
}
