package jobfile_test

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/config/jobfile"
)

// minimal has ten lines, and ends inside the source section.
const minimal = `mode: backup # the kind of job
backup_id: nightly
storage:
  backend: filesystem
  path: backups
source:
  amqp_url: amqp://app:hunter2@localhost/%2f
  management_url: http://localhost:15672
  management_username: app
  management_password: hunter2
`

func edit(old, replacement string) string { return strings.Replace(minimal, old, replacement, 1) }

func withPassword(text string) string { return edit("password: hunter2", "password: "+text) }

func read(text string, env map[string]string) (*jobfile.File, error) {
	return jobfile.Read("job.yaml", strings.NewReader(text), jobfile.Options{
		Mode:    config.ModeBackup,
		Prepare: func(job *config.Job) error { return job.Validate() },
		LookupEnv: func(name string) (string, bool) {
			value, ok := env[name]
			return value, ok
		},
		Now: time.Date(2027, 1, 2, 4, 4, 5, 0, time.FixedZone("", 3600)),
	})
}

func mustRead(t rapid.TB, text string, env map[string]string) config.Job {
	t.Helper()
	file, err := read(text, env)
	if err != nil {
		t.Fatalf("read: %v", err)
	}
	return file.Job
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(minimal)
	if err != nil {
		t.Fatal(err)
	}
	want := mustRead(t, minimal, nil)
	for name, text := range map[string]string{
		"byte order mark":  "\ufeff" + minimal,
		"UTF-16":           utf16,
		"CRLF":             strings.ReplaceAll(minimal, "\n", "\r\n"),
		"trailing blanks":  strings.ReplaceAll(minimal, "\n", "  \n"),
		"no final newline": strings.TrimSpace(minimal),
		"document markers": "%YAML 1.2\n---\n" + minimal + "...\n---\n",
		"null sections":    minimal + "  tls:\n  queues: ~\nbackup:\nmetrics: null\noffset_storage:\n",
		"empty sections":   minimal + "  tls: {}\nbackup: {}\n",
		"no mode":          edit("mode: backup", ""),
		"quoted number":    minimal + "backup: {compression_level: '3', include_definitions: Yes}\n",
		"alias":            strings.Replace(withPassword("!!str hunter2"), "backup_id: nightly", "backup_id: &id nightly", 1),
		"merge":            edit("  backend: filesystem", "  <<: {backend: filesystem, path: elsewhere}"),
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(want, mustRead(t, text, nil)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestValuesKeepTheirText(t *testing.T) {
	for _, text := range []string{"012345", "2025", "1.10", "1e3", "0x1F", "1_000", "+1", "true", "No", ".inf", "2025-04-10", "a$b", "a#b"} {
		job := mustRead(t, withPassword(text)+"labels: {"+text+": "+text+"}\n", nil)
		if got := job.Source.ManagementPassword.Reveal(); got != text || job.Labels[text] != text {
			t.Errorf("%s was read as password %q and labels %q", text, got, job.Labels)
		}
	}
}

func TestSectionDefaults(t *testing.T) {
	job := mustRead(t, minimal+"offset_storage: {s3_key: state/offsets.db}\nmetrics: {}\n", nil)
	if want := (config.OffsetStorage{Backend: "sqlite", DBPath: "./offsets.db", S3Key: "state/offsets.db"}); *job.OffsetStorage != want {
		t.Errorf("offset_storage = %+v", *job.OffsetStorage)
	}
	if want := (config.Metrics{Enabled: true, Port: 8080, BindAddress: "0.0.0.0", Path: "/metrics"}); *job.Metrics != want {
		t.Errorf("metrics = %+v", *job.Metrics)
	}
	if mustRead(t, minimal+"metrics: {textfile: job.prom}\n", nil).Metrics.Enabled {
		t.Error("asking for a text file alone opens a port")
	}
}

func TestVariablesAreData(t *testing.T) {
	text := strings.Replace(withPassword("${PASSWORD}"), "app:hunter2@localhost/%2f", "${USER}:${PASSWORD}@${HOST}/${VHOST}", 1)
	pieces := append(strings.Split("@:/?#%+ '\"\\\n&*é", ""), "${HOST}", "{timestamp}", "%2f", "$${", ": ", "a")
	value := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 8), func(s []string) string { return strings.Join(s, "") })
	rapid.Check(t, func(t *rapid.T) {
		env := map[string]string{
			"USER": value.Draw(t, "user"), "PASSWORD": value.Draw(t, "password"), "VHOST": value.Draw(t, "vhost"), "HOST": "[::1]:5673",
		}
		source := mustRead(t, text, env).Source
		u, err := url.Parse(source.AMQPURL.Reveal())
		if err != nil {
			t.Fatal(err)
		}
		password, _ := u.User.Password()
		got := map[string]string{"USER": u.User.Username(), "PASSWORD": password, "VHOST": u.Path[1:], "HOST": u.Host}
		if !cmp.Equal(got, env) || source.ManagementPassword.Reveal() != password {
			t.Fatalf("got %q and %q, want %q", got, source.ManagementPassword.Reveal(), env)
		}
	})
}

func TestVariablesForLargerPartsOfAURL(t *testing.T) {
	env := map[string]string{"URL": "amqp://a:b%40@host/%2F", "BASE": "amqp://a:b%40@host", "LOGIN": "a:b@", "VHOST": "/"}
	for _, template := range []string{"${URL}", "${BASE}/${VHOST}", "amqp://${LOGIN}@host/${VHOST}"} {
		job := mustRead(t, edit("amqp://app:hunter2@localhost/%2f", template), env)
		if got := job.Source.AMQPURL.Reveal(); got != env["URL"] {
			t.Errorf("%s = %s", template, got)
		}
	}
}

func TestPlaceholders(t *testing.T) {
	job := mustRead(t, edit("nightly", "${NAME}-{timestamp}")+`  stream_port: ${PORT}
backup:
  stream_enabled: ${FLAG}
labels:
  ${NAME}: $${NAME} {timestamp}
restore:
  time_window_start: ${SINCE}
  time_window_end: 1712800000000
`, map[string]string{"NAME": "prod", "PORT": "5553", "FLAG": "false", "SINCE": "2024-04-10T02:00:00.5+02:00"})
	got := fmt.Sprintln(job.BackupID, job.Source.StreamPort, *job.Backup.StreamEnabled, job.Labels,
		*job.Restore.TimeWindowStart, *job.Restore.TimeWindowEnd)
	if want := "prod-20270102T030405Z 5553 false map[prod:${NAME} {timestamp}] 1712707200500 1712800000000\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
}

func aliasBomb() string {
	var text strings.Builder
	text.WriteString(minimal + "a0: &a0 {k: v}\n")
	for i := 1; i < 40; i++ {
		fmt.Fprintf(&text, "a%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", i, i-1)
	}
	return text.String() + "labels: *a39\n"
}

func TestErrorsNameTheirLineAndNoSecret(t *testing.T) {
	for name, c := range map[string]struct{ text, want string }{
		"misspelt key":      {edit("management_url", "managment_url"), `line 8: source: unknown key "managment_url"; did you mean "management_url"?`},
		"misplaced key":     {minimal + "dry_run: true\n", `line 11: unknown key "dry_run". Check the indentation, because the key belongs under restore`},
		"strange key":       {minimal + "colour: red\n", `line 11: unknown key "colour"; remove it`},
		"repeated key":      {minimal + "backup_id: other\n", "line 11: repeats the key of line 2"},
		"line after CRLF":   {strings.ReplaceAll(minimal+"backup_id: other\n", "\n", "\r\n"), "line 11: repeats"},
		"not a number":      {minimal + "  stream_port: hunter2\n", "line 11: source.stream_port: must be a whole number"},
		"not a boolean":     {minimal + "  tls: {enabled: hunter2}\n", "line 11: source.tls.enabled: must be true or false"},
		"not a list":        {minimal + "  queues: {include: orders}\n", "line 11: source.queues.include: must be a list"},
		"not a section":     {minimal + "encryption: hunter2\n", "line 11: encryption: must be a section"},
		"not a job":         {"hunter2\n", "line 1: must be a section"},
		"empty item":        {minimal + "  queues:\n    include:\n      - a\n      - ~\n", "line 14: source.queues.include: has an entry with no value"},
		"unset variable":    {withPassword("${ABSENT}"), "line 10: source.management_password: the environment variable ABSENT is not set"},
		"shell default":     {withPassword("${A:-hunter2}"), "line 10: source.management_password: has a ${ that"},
		"invalid value":     {minimal + "backup:\n  compression: gzip\n", `line 12: backup.compression: "gzip" is not known`},
		"missing key":       {edit("  management_username: app\n", ""), "line 6: source.management_username: is missing"},
		"wrong mode":        {edit("mode: backup", "mode: restore"), `line 1: mode: the file describes a restore, but this is the backup command`},
		"unknown mode":      {edit("mode: backup", "mode: Backup"), `line 1: mode: "Backup" is not known`},
		"no-break space":    {edit("  path", "\u00a0\u00a0path"), "line 5: has a no-break space"},
		"curly quotes":      {withPassword("“hunter2”"), "line 10: source.management_password: is in curly quotes"},
		"seconds":           {minimal + "restore: {time_window_start: 1712700000}\n", "write 1712700000000"},
		"no time zone":      {minimal + "restore: {time_window_start: 2025-04-10}\n", "with a time zone"},
		"bare slash in URL": {edit("app:hunter2", "app:12/hunter2"), "line 7: source.amqp_url: is not a valid URL"},
		"forgotten TLS":     {minimal + "  tls: {ca_cert: ca.pem}\n", "line 11: source.tls.enabled: is missing"},
		"empty pin":         {minimal + "manifest_checksum: ''\n", "line 11: manifest_checksum: is empty"},
		"no recipients":     {minimal + "encryption:\n  recipients:\n  # - age1\n", "line 11: encryption.recipients: is empty"},
		"password as alias": {withPassword("*hunter2"), "line 10: source.management_password: is a YAML alias"},
		"password as tag":   {withPassword("!hunter2 x"), "line 10: source.management_password: has a YAML tag"},
		"password as block": {withPassword("|hunter2"), "line 10: is not valid YAML"},
		"password as key":   {minimal + "  tls: {hunter2}\n", "line 11: source.tls: has an unknown key"},
		"open quote":        {withPassword(`"hunter2`), "line 10: is not valid YAML"},
		"tab":               {edit("  management_password", "\tmanagement_password"), "line 10: is not valid YAML"},
		"Latin-1":           {withPassword("hunter2\xe9"), "line 10: is not UTF-8"},
		"two documents":     {minimal + "---\n" + minimal, "line 12: starts a second YAML document"},
		"empty":             {"# nothing\n", "is empty"},
		"too large":         {minimal + strings.Repeat("#", 1<<20), "larger than 1 MiB"},
		"too long":          {minimal + strings.Repeat("k: v\n", 20_001), "more than 20000 keys"},
		"deep brackets":     {minimal + "labels: " + strings.Repeat("[", 10_000), "line 11: is nested far deeper"},
		"long key":          {minimal + strings.Repeat("k", 301) + ": v\n", "line 11: has a key longer than 300 bytes"},
		"deep indentation":  {minimal + "a:\n" + strings.Repeat(" ", 41) + "b: c\n", "line 12: is nested far deeper"},
		"deep dashes":       {strings.Repeat("- ", 10_000), "line 1: is nested far deeper"},
		"alias bomb":        {aliasBomb(), "expand to more than 8 MiB"},
		"alias to itself":   {minimal + "labels: &a {<<: *a}\n", "line 11: labels: is a YAML alias with no anchor"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := read(c.text, nil)
			if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "\n") {
				t.Errorf("error = %v\nwant one fault with %q", err, c.want)
			} else if strings.Contains(err.Error(), "hunter2") {
				t.Errorf("the error shows the password: %v", err)
			}
		})
	}
}

func TestAnEmptyFilterIsRefused(t *testing.T) {
	const job = "backup_id: b\nstorage: {backend: memory}\ntarget: {amqp_url: 'amqp://u:p@host', management_url: 'http://host'}\nrestore:\n  messages:"
	for _, filter := range []string{"", " {}", " {message_ids: []}", " {routing_keys: [], message_ids: [a]}", " {headers: {}}", "\n    message_ids:\n"} {
		_, err := jobfile.Read("job.yaml", strings.NewReader(job+filter), jobfile.Options{Mode: config.ModeRestore, Prepare: func(j *config.Job) error { return j.Validate() }})
		if err == nil || !strings.Contains(err.Error(), "would select every message") {
			t.Errorf("messages:%s gave %v", filter, err)
		}
	}
}

func TestNoPasswordIsEverQuoted(t *testing.T) {
	symbols := rapid.StringOfN(rapid.RuneFrom([]rune("!\"#%&'*,-:<>?@[\\]`{|} \t")), 0, 3, -1)
	rapid.Check(t, func(t *rapid.T) {
		password := symbols.Draw(t, "before") + "hunter2" + symbols.Draw(t, "after")
		if _, err := read(withPassword(password)+"backup: {}\n", nil); err != nil && strings.Contains(err.Error(), "unter2") {
			t.Fatal(err)
		}
	})
}

func TestMangledFilesGiveAJobOrAnError(t *testing.T) {
	pieces := append(strings.Split("!\"#%&'*,-:<>?[]{|} \t\n", ""), "&a ", "*a ", "<<: ", "- ", "? ", "!!str ", "!!map ", "\n---\n", "\n  ")
	rapid.Check(t, func(t *rapid.T) {
		text := minimal + "labels: {a: b}\nencryption:\n  recipients: []\n"
		for range rapid.IntRange(1, 4).Draw(t, "slips") {
			at := rapid.IntRange(0, len(text)).Draw(t, "at")
			text = text[:at] + rapid.SampledFrom(pieces).Draw(t, "piece") + text[at:]
		}
		file, err := read(text, nil)
		if _, isFault := errors.AsType[*jobfile.Error](err); !isFault && (err != nil || file.Job.Validate() != nil) {
			t.Fatalf("%v from:\n%s", err, text)
		}
	})
}

func TestAllErrorsAtOnceInOrder(t *testing.T) {
	_, err := read(edit("nightly", "a/b")+"  stream_prot: 1\nbackup:\n  compression_level: 23\n  prefetch_count: ${N}\n", nil)
	var got []string
	for line := range strings.Lines(fmt.Sprint(err)) {
		got = append(got, strings.Split(line, ": ")[1])
	}
	if want := []string{"line 2", "line 11", "line 13", "line 14"}; !cmp.Equal(got, want) {
		t.Errorf("faults at %q, want %q:\n%v", got, want, err)
	}
}

func TestUnusedSettingsAreWarnedOf(t *testing.T) {
	file, err := read(minimal+"  tls: {enabled: false, ca_cert: ca.pem}\nrestore: {dry_run: false}\n"+
		"backup: {compression: lz4, compression_level: 9}\noffset_storage: {sync_interval_secs: 5}\n", nil)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, warning := range file.Warnings() {
		got = append(got, fmt.Sprint(warning.Line, " ", warning.Path))
	}
	if diff := cmp.Diff([]string{"12 restore", "11 source.tls", "13 backup.compression_level", "14 offset_storage.sync_interval_secs"}, got); diff != "" {
		t.Error(diff)
	}
}
