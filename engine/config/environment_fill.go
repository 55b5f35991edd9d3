package config

import (
	"path/filepath"
	"reflect"
	"slices"
	"strings"
)

// VariableUse says what became of the variables that are set, by the paths of their settings.
type VariableUse struct {
	Used []string
	// Overruled lost to what the job already said.
	Overruled []string
}

// FillFromEnvironment gives one section the settings that it lacks and the variables have. written tells a
// setting that was given its default from one that was left out. The errors are [FieldError] values.
//
// Variables that describe another broker or storage than the job's are not used at all, because a
// mixture would send one server's credentials to the other.
func (j *Job) FillFromEnvironment(section string, getenv func(name string) string, written func(path string) bool) (use VariableUse, err error) {
	offered, paths, err := readVariables(section, getenv)
	if len(paths) == 0 {
		return use, err
	}
	j.addSection(section)
	own, variables, defaults := j.settingsByPath(), offered.settingsByPath(), (&Job{OffsetStorage: new(DefaultOffsetStorage())}).settingsByPath()
	elsewhere := j.leadsElsewhere(offered, section)
	for _, path := range paths {
		given := written(path) || !own[path].IsZero() && !sameValue(own[path], defaults[path])
		switch {
		case !given && !elsewhere && !j.excludes(offered, path):
			use.Used = append(use.Used, path)
		case path == "storage.path" && sameDirectory(j.Storage.Path, offered.Storage.Path):
		case !sameValue(own[path], variables[path]):
			use.Overruled = append(use.Overruled, path)
		}
	}
	j.CopySettings(offered, use.Used...)
	return use, err
}

// readVariables returns a job that has only the section's variables, and the paths that they set.
func readVariables(section string, getenv func(string) string) (offered *Job, paths []string, err error) {
	var f findings
	offered = withEverySection()
	settings := offered.settingsByPath()
	for _, path := range VariablePaths() {
		text := getenv(Variable(path))
		if text == "" || !strings.HasPrefix(path, section+".") {
			continue
		}
		if err := SetFromVariable(settings[path], text); err != nil {
			f.add(path, "%v", err)
		} else {
			paths = append(paths, path)
		}
	}
	return offered, paths, f.err()
}

func sameValue(a, b reflect.Value) bool {
	return b.IsValid() && reflect.DeepEqual(a.Interface(), b.Interface())
}

// sameDirectory compares names only, because the first backup creates the directory.
func sameDirectory(a, b string) bool {
	absoluteA, errA := filepath.Abs(a)
	absoluteB, errB := filepath.Abs(b)
	return a != "" && errA == nil && errB == nil && absoluteA == absoluteB
}

func (j *Job) addSection(section string) {
	switch {
	case section == "source" && j.Source == nil:
		j.Source = new(Source)
	case section == "target" && j.Target == nil:
		j.Target = new(Broker)
	case section == "offset_storage" && j.OffsetStorage == nil:
		j.OffsetStorage = &OffsetStorage{Backend: CheckpointSQLite}
	}
}

func (j *Job) leadsElsewhere(offered *Job, section string) bool {
	otherBroker := func(a, b Broker) bool {
		return differ(a.Address(), b.Address()) || differ(strings.TrimRight(a.ManagementURL, "/"), strings.TrimRight(b.ManagementURL, "/"))
	}
	switch a, b := j.Storage, offered.Storage; section {
	case "source":
		return otherBroker(j.Source.Broker, offered.Source.Broker)
	case "target":
		return otherBroker(*j.Target, *offered.Target)
	case "storage":
		return differ(a.Backend, b.Backend) || differ(a.Endpoint, b.Endpoint) || differ(a.AccountName, b.AccountName)
	}
	return false
}

func differ(a, b string) bool { return a != "" && b != "" && a != b }

// excludes reports whether what the job says leaves no room for a setting that it lacks.
func (j *Job) excludes(offered *Job, path string) bool {
	switch section, key, _ := strings.Cut(path, "."); section {
	case "source":
		return j.Source.excludes(offered.Source.Broker, key)
	case "target":
		return j.Target.excludes(*offered.Target, key)
	case "storage":
		return j.Storage.excludes(key)
	}
	return false
}

// excludes keeps two management logins apart.
func (b Broker) excludes(offered Broker, key string) bool {
	switch key {
	case "management_token":
		return b.ManagementUsername != "" || b.ManagementPassword != ""
	case "management_username", "management_password":
		return b.ManagementToken != "" || differ(b.ManagementUsername, offered.ManagementUsername)
	}
	return false
}

// excludes is true of another backend's settings, and of a prefix for a bucket that was named without one.
func (s Storage) excludes(key string) bool {
	if key == "prefix" && s.Bucket+s.ContainerName != "" {
		return true
	}
	return s.Backend != "" && slices.ContainsFunc(Settings(reflect.TypeFor[Storage]()), func(field reflect.StructField) bool {
		return Key(field) == key && !usedBy(field, s.Backend)
	})
}
