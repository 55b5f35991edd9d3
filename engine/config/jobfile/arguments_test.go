package jobfile_test

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestQueueArgumentsKeepTheirTypes(t *testing.T) {
	job := mustRead(t, minimal+`restore:
  queue_types: { "*": quorum }
  queue_arguments:
    "orders.*": &shared
      a: 1_000
      b: "5"
      c: True
      d: 'true'
      e: null
      f:
      g: reject-publish
      h: -1
      i: ${LIMIT}
      j: "${LIMIT}"
      k: !!str 5
      l: ""
      m: "null"
    mail: *shared
`, map[string]string{"LIMIT": "7"})
	const want = `{"a":1000,"b":"5","c":true,"d":"true","e":null,"f":null,"g":"reject-publish","h":-1,"i":7,"j":"7","k":"5","l":"","m":"null"}`
	for _, pattern := range []string{"orders.*", "mail"} {
		if got, _ := json.Marshal(job.Restore.QueueArguments[pattern]); string(got) != want {
			t.Errorf("%q has %s, want %s", pattern, got, want)
		}
	}
	if err := job.Restore.Validate(); err != nil || job.Restore.QueueTypes["*"] != "quorum" {
		t.Errorf("the types are %v, with error %v", job.Restore.QueueTypes, err)
	}
}

func TestBadQueueChanges(t *testing.T) {
	for setting, want := range map[string]string{
		"queue_types: {a: stream}":                         "Use one of classic, quorum",
		"queue_arguments: {a: {x-queue-type: quorum}}":     "Use queue_types",
		"queue_arguments: {a: {b: 1.5}}":                   "a whole number",
		"queue_arguments: {a: {b: 123456789012345678901}}": "a whole number",
		"queue_arguments: {a: {b: [1]}}":                   "must be a single value",
		"queue_arguments: {a: {}}":                         "names no argument",
		"queue_arguments: {x-max-length: 5}":               "must be a section",
	} {
		file, err := read(minimal+"restore:\n  "+setting+"\n", nil)
		if err == nil {
			err = file.Job.Restore.Validate()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", setting, err, want)
		}
	}
}
