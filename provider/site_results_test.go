package provider_test

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-cmp/cmp"
)

// These read and check what a site's runs have left: state, storage and target.

func (s *site) read(name string) string {
	s.t.Helper()
	text, err := os.ReadFile(filepath.Join(s.Dir, name))
	s.must(err)
	return string(text)
}

type state struct {
	Outputs   map[string]struct{ Value json.RawMessage }
	Resources []struct {
		Mode, Type, Name string
		Instances        []struct{ Attributes map[string]json.RawMessage }
	}
}

func (s *site) state() (current state) {
	s.t.Helper()
	// Terraform may write no state, or an empty file, until it has something to keep.
	if text, _ := os.ReadFile(filepath.Join(s.Dir, "terraform.tfstate")); len(text) > 0 {
		s.must(json.Unmarshal(text, &current))
	}
	return current
}

// attributes returns nil for a resource or data source that is not in the state.
func (s *site) attributes(address string) map[string]json.RawMessage {
	s.t.Helper()
	for _, r := range s.state().Resources {
		if strings.TrimPrefix(r.Mode+"."+r.Type+"."+r.Name, "managed.") == address && len(r.Instances) > 0 {
			return r.Instances[0].Attributes
		}
	}
	return nil
}

func (s *site) text(address, attribute string) (text string) {
	s.t.Helper()
	s.must(json.Unmarshal(s.attributes(address)[attribute], &text))
	return text
}

// has checks the attributes that a JSON object names.
func (s *site) has(address, want string) {
	s.t.Helper()
	var wanted map[string]json.RawMessage
	s.must(json.Unmarshal([]byte(want), &wanted))
	got := s.attributes(address)
	for name, value := range wanted {
		s.sameJSON(address+"."+name, string(value), got[name])
	}
}

func (s *site) outputs(name, want string) {
	s.t.Helper()
	s.sameJSON("output "+name, want, s.state().Outputs[name].Value)
}

func (s *site) sameJSON(what, want string, got json.RawMessage) {
	s.t.Helper()
	if s.source != nil {
		got = bytes.ReplaceAll(got, []byte(s.source.Name), []byte("VHOST"))
	}
	var wanted, found any
	s.must(json.Unmarshal([]byte(want), &wanted))
	if err := json.Unmarshal(got, &found); err != nil {
		s.t.Fatalf("%s is not there: %v", what, err)
	}
	if diff := cmp.Diff(wanted, found); diff != "" {
		s.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// files returns the content of everything in storage, by path.
func (s *site) files() map[string]string {
	s.t.Helper()
	root, files := os.DirFS(s.storage), map[string]string{}
	s.must(fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(root, path)
		files[path] = string(content)
		return err
	}))
	return files
}

func (s *site) glob(pattern string) []string {
	s.t.Helper()
	paths, err := filepath.Glob(filepath.Join(s.storage, pattern))
	s.must(err)
	return paths
}

// stores checks which finished backups are in storage.
func (s *site) stores(want ...string) {
	s.t.Helper()
	var got []string
	for _, manifest := range s.glob("*/manifest.json") {
		got = append(got, filepath.Base(filepath.Dir(manifest)))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Errorf("stored backups (-want +got):\n%s", diff)
	}
}

func (s *site) targetHolds(queue string, want int) {
	s.t.Helper()
	if got := s.target.Depth(s.t, queue); got != want {
		s.t.Errorf("the target's %s holds %d messages, want %d", queue, got, want)
	}
}
