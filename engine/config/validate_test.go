package config_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// jobWith overlays JSON on a job that is valid in either mode.
func jobWith(t *testing.T, mode config.Mode, overlay string) config.Job {
	t.Helper()
	broker := config.Broker{
		AMQPURL: "amqp://app:hunter2@host", ManagementURL: "http://host:15672", ManagementUsername: "app", ManagementPassword: "hunter2",
	}
	job := config.Default()
	job.Mode, job.BackupID, job.Storage.Backend = mode, "nightly", config.BackendMemory
	job.Source, job.Target = &config.Source{Broker: broker}, &broker
	job.OffsetStorage, job.Metrics = new(config.DefaultOffsetStorage()), new(config.DefaultMetrics())
	if err := json.Unmarshal([]byte(overlay), &job); err != nil {
		t.Fatal(err)
	}
	return job
}

// setting returns the JSON that gives a dotted path a value.
func setting(path, value string) string {
	return `{"` + strings.ReplaceAll(path, ".", `":{"`) + `":` + value + strings.Repeat("}", strings.Count(path, ".")+1)
}

func TestEachInvalidSettingIsNamed(t *testing.T) {
	invalid := map[config.Mode]map[string][]string{
		config.ModeBackup: {
			"mode":      {`"copy"`},
			"backup_id": {`""`, `"latest"`, `".ledger"`, `".."`, `"a/b"`, `"a\\b"`, `"a\u001b"`, `"a "`, `"{timestamp}"`},
			"labels":    {`{"a=b":"c"}`},
			"source":    {`null`},
			"source.amqp_url": {
				`""`, `"host:5672"`, `"amqp://app:hunter2%@host"`, `"amqp://app:1#hunter2@host"`, `"amqp://app:1?hunter2@host"`,
				`"amqp://app:hunter2@"`, `"amqp://app:hunter2@host:70000"`,
			},
			"source.management_url":             {`""`, `"host:15672"`, `"http://app:hunter2@host"`, `"http://host/#/queues"`},
			"source.management_username":        {`""`},
			"source.management_password":        {`""`},
			"source.stream_port":                {`65536`},
			"source.tls":                        {`{"ca_cert":"-----BEGIN hunter2"}`},
			"source.queues.include":             {`[""]`},
			"source.queues.types":               {`["lazy"]`},
			"source.queues.min_messages":        {`-1`},
			"backup.segment_max_bytes":          {`0`},
			"backup.segment_max_interval_ms":    {`0`, `9223372036854775807`},
			"backup.journal.queues":             {`["orders"]`},
			"backup.journal.max_bytes":          {`4096`},
			"backup.compression":                {`"gzip"`},
			"backup.compression_level":          {`0`, `23`},
			"backup.prefetch_count":             {`-1`, `65536`},
			"backup.requeue_strategy":           {`"ack"`},
			"backup.max_concurrent_queues":      {`-1`},
			"backup.checkpoint_interval_secs":   {`0`},
			"backup.sync_interval_secs":         {`0`},
			"backup.max_held_bytes":             {`0`},
			"encryption.recipients":             {`["hunter2"]`},
			"offset_storage.backend":            {`"redis"`},
			"offset_storage.s3_key":             {`"../x"`, `"/x"`},
			"offset_storage.sync_interval_secs": {`-1`},
			"metrics.port":                      {`-1`},
			"metrics.path":                      {`"metrics"`, `"/"`, `"/health"`, `"/{x"`},
		},
		config.ModeRestore: {
			"target":                              {`null`},
			"target.management_url":               {`""`},
			"manifest_checksum":                   {`"abc"`},
			"encryption.identity":                 {`"hunter2"`},
			"restore.queues.vhosts":               {`[""]`},
			"restore.time_field":                  {`"now"`},
			"restore.queue_mapping":               {`{"a":""}`, `{"a":"amq.b"}`},
			"restore.vhost_mapping":               {`{"a":""}`},
			"restore.exchange_mapping":            {`{"a":"` + strings.Repeat("x", 256) + `"}`},
			"restore.publish_mode":                {`"direct"`},
			"restore.user_id":                     {`"app"`},
			"restore.on_nonempty_queue":           {`"purge"`},
			"restore.on_conflict":                 {`"merge"`},
			"restore.verify":                      {`"none"`},
			"restore.max_concurrent_queues":       {`-1`},
			"restore.produce_batch_size":          {`0`},
			"restore.rate_limit_messages_per_sec": {`-1`},
			"restore.checkpoint_interval_secs":    {`0`},
		},
	}
	for mode, settings := range invalid {
		wantError(t, jobWith(t, mode, "{}").Validate(), "")
		for path, values := range settings {
			for _, value := range values {
				faults := config.FieldErrors(jobWith(t, mode, setting(path, value)).Validate())
				if len(faults) != 1 || faults[0].Path != path || strings.Contains(faults[0].Problem, "hunter2") {
					t.Errorf("%s = %s gave %q, want one fault there with no secret", path, value, faults)
				}
			}
		}
	}
}

func TestSettingsThatDependOnEachOther(t *testing.T) {
	identity, err := age.GenerateHybridIdentity()
	if err != nil {
		t.Fatal(err)
	}
	private := setting("encryption.identity", `"`+identity.String()+`"`)
	for _, c := range []struct {
		mode          config.Mode
		overlay, want string
	}{
		{config.ModeRestore, `{"backup_id":"latest"}`, ""},
		{config.ModeRestore, `{"target":{"management_url":""},"restore":{"restore_definitions":false}}`, ""},
		{config.ModeRestore, `{"restore":{"time_window_start":"2025-04-10T00:00:00Z","time_window_end":1}}`, "Swap them"},
		{config.ModeRestore, private, ""},
		{config.ModeBackup, private, "would leave the backup unencrypted"},
		{config.ModeBackup, setting("source.tls.client_cert", `"a.pem"`), "source.tls.client_key: is missing"},
		{config.ModeBackup, `{"backup":{"stream_enabled":false,"stream_consumers":["a"]}}`, "only over the stream protocol"},
		{config.ModeBackup, `{"offset_storage":{"backend":"memory","s3_key":"a"}}`, "nothing to sync"},
	} {
		wantError(t, jobWith(t, c.mode, c.overlay).Validate(), c.want)
	}
	wantError(t, jobWith(t, config.ModeRestore, `{"target":null}`).ValidateOffline(), "")
}

func TestAddressHoldsNoSecret(t *testing.T) {
	for broker, want := range map[config.Broker]string{
		{AMQPURL: "amqp://app:hunter2@host/v"}:                   "host:5672",
		{AMQPURL: "amqps://[::1]"}:                               "[::1]:5671",
		{AMQPURL: "amqp://host", TLS: config.TLS{Enabled: true}}: "host:5671",
		{AMQPURL: "amqp://host:1"}:                               "host:1",
		{AMQPURL: "amqp://app:123/456@host"}:                     "",
	} {
		if got := broker.Address(); got != want {
			t.Errorf("Address of %s = %q, want %q", broker.AMQPURL.Reveal(), got, want)
		}
	}
}

func TestOffsetStorageSyncIntervalWins(t *testing.T) {
	job := jobWith(t, config.ModeBackup, setting("backup.sync_interval_secs", "7"))
	inherited := job.SyncInterval()
	job.OffsetStorage.SyncIntervalSecs = 9
	if inherited != 7*time.Second || job.SyncInterval() != 9*time.Second {
		t.Errorf("intervals are %s and %s, want 7s and 9s", inherited, job.SyncInterval())
	}
}

func TestNoPathMakesADirectoryNamedTilde(t *testing.T) {
	for mode, paths := range map[config.Mode][]string{
		config.ModeBackup:  {"backup.spool_dir", "offset_storage.db_path", "metrics.textfile"},
		config.ModeRestore: {"restore.spool_dir", "restore.checkpoint_state", "restore.rollback_path"},
	} {
		for _, path := range paths {
			faults := config.FieldErrors(jobWith(t, mode, setting(path, `"~/state"`)).Validate())
			if len(faults) != 1 || faults[0].Path != path {
				t.Errorf("%s: got %v", path, faults)
			}
		}
	}
}
