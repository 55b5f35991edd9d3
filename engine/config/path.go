package config

import (
	"reflect"
	"strings"
)

// EachSetting visits the settings of a job that are not sections, with their dotted paths. It leaves out the absent sections.
func (j *Job) EachSetting(visit func(path string, setting reflect.Value)) {
	eachSetting(reflect.ValueOf(j).Elem(), "", visit)
}

func eachSetting(section reflect.Value, path string, visit func(path string, setting reflect.Value)) {
	for _, field := range Settings(section.Type()) {
		setting, path := section.FieldByIndex(field.Index), strings.TrimPrefix(path+"."+Key(field), ".")
		if inner := reflect.Indirect(setting); inner.Kind() == reflect.Struct {
			eachSetting(inner, path, visit)
		} else if setting.Kind() != reflect.Pointer || field.Type.Elem().Kind() != reflect.Struct {
			visit(path, setting)
		}
	}
}

// settingsByPath returns what [Job.EachSetting] visits.
func (j *Job) settingsByPath() map[string]reflect.Value {
	settings := map[string]reflect.Value{}
	j.EachSetting(func(path string, setting reflect.Value) { settings[path] = setting })
	return settings
}

// CopySettings gives the job the values that another job has at the paths. Both jobs must have those settings' sections.
func (j *Job) CopySettings(from *Job, paths ...string) {
	own, others := j.settingsByPath(), from.settingsByPath()
	for _, path := range paths {
		own[path].Set(others[path])
	}
}
