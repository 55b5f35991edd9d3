package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/archive/spool"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/checkpoint"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/internal/writable"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// source is the broker being backed up, with what a plan and a run both need
// to decide about its queues.
type source struct {
	job      config.Job
	cycle    cycle
	observer event.Observer
	endpoint *amqp091.Client
	pool     *amqp091.Pool
	version  broker.Version
	cluster  string

	catalogue *catalogue
	// storedLedger is what an earlier release counted.
	storedLedger storedLedger
	memory       *memoryBudget
	alarms       cached[[]management.Alarm]
	protocol     protocolChoice
	warnings     warnings
	// knownVhosts are the selected ones that any listing has shown.
	knownVhosts []string
	// closedVhosts has the name of each vhost that the user may not enter.
	closedVhosts sync.Map
	// watching means that queues have been captured, and listings only look for new streams.
	watching bool
}

func openSource(ctx context.Context, job config.Job, cycle cycle, store storage.Store, observer event.Observer) (*source, error) {
	if err := checkLocalPaths(job); err != nil {
		return nil, err
	}
	endpoint, err := amqp091.NewClient(job.Source.Broker)
	if err != nil {
		return nil, err
	}
	s := &source{
		job: job, cycle: cycle, observer: observer, endpoint: endpoint, pool: endpoint.NewPool(),
		catalogue: newCatalogue(endpoint.Management, observer),
		memory:    newMemoryBudget(endpoint.Management, job.Backup.MaxHeldBytes),
	}
	if err := s.identify(ctx); err != nil {
		s.close()
		return nil, err
	}
	s.storedLedger = storedLedger{store: store, cluster: s.cluster}
	return s, nil
}

// checkLocalPaths lets a dry run fail where the real run would, and that before it reads anything.
func checkLocalPaths(job config.Job) error {
	if err := spool.Check(job.Backup.SpoolDir); err != nil {
		return err
	}
	if job.Storage.Backend == config.BackendFilesystem {
		if err := writable.Dir(job.Storage.Path); err != nil {
			return fmt.Errorf("the backup cannot be stored: %w; set storage.path to a writable directory", err)
		}
	}
	if o := job.OffsetStorage; o != nil && o.Backend != config.CheckpointMemory && o.DBPath != "" {
		return checkpoint.CheckPath(o.DBPath)
	}
	return nil
}

func (s *source) identify(ctx context.Context) error {
	// Without the name, a message that is put back only loses its user_id.
	if err := s.endpoint.LearnUsername(ctx); err != nil && !errors.Is(err, amqp091.ErrUnknownUsername) {
		return err
	}
	// A wrong password or address fails the job here, and not queue by queue. The
	// user need have no access to "/", which is what a URL without a vhost means.
	err := s.pool.Use(ctx, s.endpoint.Vhost, func(*amqp091.Conn) error { return nil })
	if err != nil && (s.endpoint.Vhost != "/" || !amqp091.IsVhostRefusal(err)) {
		return err
	}
	overview, err := s.endpoint.Management.Overview(ctx)
	if err != nil {
		return err
	}
	if s.version, err = broker.ParseVersion(overview.RabbitMQVersion); err != nil {
		return err
	}
	if s.version.OlderThanTested() {
		s.warn(fmt.Sprintf("RabbitMQ %s is older than any tested release; its queues are read by the rules of 3.10", s.version))
	}
	if s.version.NewerThanTested() {
		s.warn(fmt.Sprintf("RabbitMQ %s is newer than any tested release; its queues are read by the most cautious rules", s.version))
	}
	if err := s.endpoint.CheckOneCluster(ctx, s.job.Source.Queues.Vhosts...); err != nil {
		return err
	}
	s.cluster, err = s.endpoint.Management.ClusterName(ctx, overview)
	return err
}

func (s *source) newLedger(vhost string) *ledger {
	return &ledger{client: s.endpoint.Management, vhost: vhost, earlier: s.storedLedger}
}

func (s *source) close() {
	s.pool.Close()
	s.endpoint.Close()
}

// warn logs, once, something that the user should know, and keeps it for the manifest.
func (s *source) warn(text string) {
	if s.warnings.add(text) {
		s.observer.Log().Warn(text)
	}
}

func (s *source) warnAbout(q queue, text string) {
	s.warn(fmt.Sprintf("queue %q in vhost %q: %s", q.Name, q.Vhost, text))
}

type warnings struct{ texts sync.Map }

func (w *warnings) add(text string) (isNew bool) {
	_, known := w.texts.LoadOrStore(text, true)
	return !known
}

func (w *warnings) sorted() (texts []string) {
	for text := range w.texts.Range {
		texts = append(texts, text.(string)) // Nothing else is stored.
	}
	slices.Sort(texts)
	return texts
}
