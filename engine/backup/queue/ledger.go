package queue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

const ledgerVersion = 1

// ledger keeps the delivery usage of one vhost's queues on the broker, where every
// job finds it, whatever its storage. It is read once, so it is valid only for as
// long as the vhost's lock is held.
type ledger struct {
	client *management.Client
	vhost  string
	// earlier has the usage of a queue that has no note yet.
	earlier storedLedger
	// readOnly is for a dry run, which declares no ledger, and reads a missing ledger as empty.
	readOnly bool

	mu    sync.Mutex
	notes map[string][]string
}

type ledgerNote struct {
	Version int `json:"v"`
	safety.Usage
	// Token is new with each read that may give a position. It ends with the queue, as the note does.
	Token string `json:"token,omitempty"`
}

func (l *ledger) load(ctx context.Context, conn *amqp091.Conn, queue string) (ledgerNote, error) {
	notes, err := l.notesOf(ctx, conn, queue)
	if err != nil {
		return ledgerNote{}, fmt.Errorf("read the delivery ledger: %w", err)
	}
	if len(notes) == 0 {
		usage, err := l.earlier.load(ctx, l.vhost, queue)
		return ledgerNote{Usage: usage}, err
	}
	return mergeNotes(notes)
}

// currentToken asks the broker again. It returns "" on any doubt.
func (l *ledger) currentToken(ctx context.Context, queue string) string {
	bindings, err := l.client.BindingsBetween(ctx, l.vhost, broker.LedgerExchange, queue)
	if err != nil || len(bindings) != 1 {
		return ""
	}
	note, _ := mergeNotes([]string{bindings[0].RoutingKey}) // A note that cannot be read has no token.
	return note.Token
}

func mergeNotes(notes []string) (ledgerNote, error) {
	// A job that was killed between two requests leaves two notes.
	var most ledgerNote
	for _, text := range notes {
		var note ledgerNote
		if json.Unmarshal([]byte(text), &note) != nil || note.Version != ledgerVersion {
			return most, unreadableLedger("the queue's binding from exchange " + broker.LedgerExchange)
		}
		if note.Returns >= most.Returns {
			most = note
		}
	}
	return most, nil
}

func (l *ledger) notesOf(ctx context.Context, conn *amqp091.Conn, queue string) (_ []string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.notes == nil {
		l.notes, err = l.fetch(ctx, conn)
	}
	return l.notes[queue], err
}

func (l *ledger) fetch(ctx context.Context, conn *amqp091.Conn) (map[string][]string, error) {
	if !l.readOnly {
		if err := conn.DeclareLedger(ctx); err != nil {
			return nil, err
		}
	}
	bindings, err := l.client.BindingsFrom(ctx, l.vhost, broker.LedgerExchange)
	switch {
	case err != nil && !management.IsNotFound(err):
		return nil, err
	case len(bindings) == 0 && !l.readOnly:
		return nil, discover.NotListed("exchange " + broker.LedgerExchange)
	}
	notes := map[string][]string{}
	for _, b := range bindings {
		if b.DestinationType == "queue" {
			notes[b.Destination] = append(notes[b.Destination], b.RoutingKey)
		}
	}
	return notes, nil
}

func (l *ledger) save(ctx context.Context, conn *amqp091.Conn, queue string, usage safety.Usage, token string) error {
	note, _ := json.Marshal(ledgerNote{Version: ledgerVersion, Usage: usage, Token: token}) // A note has only plain values.
	old, err := l.notesOf(ctx, conn, queue)
	if err == nil {
		l.remember(queue, append(old, string(note))...) // Until the broker has answered, it may have any of them.
		err = conn.ReplaceNotes(ctx, queue, old, string(note))
	}
	if err != nil {
		return fmt.Errorf("write the delivery ledger: %w", err)
	}
	l.remember(queue, string(note))
	return nil
}

func (l *ledger) remember(queue string, notes ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.notes[queue] = notes
}

// PlanLedger returns what reading the queues may add to their vhosts' ledgers.
func PlanLedger(ctx context.Context, client *management.Client, queues []discover.Queue) (keys []definitions.Key, _ error) {
	noted := map[string][]string{}
	for _, q := range queues {
		if q.Type != config.Quorum {
			continue
		}
		if _, asked := noted[q.Vhost]; !asked {
			bindings, err := client.BindingsFrom(ctx, q.Vhost, broker.LedgerExchange)
			if err != nil && !management.IsNotFound(err) && !management.IsDenied(err) {
				return nil, fmt.Errorf("read the delivery ledger: %w", err)
			}
			noted[q.Vhost] = nil
			for _, b := range bindings {
				noted[q.Vhost] = append(noted[q.Vhost], b.Destination)
			}
			if len(bindings) == 0 { // A ledger is bound to itself.
				exchange := definitions.ExchangeKey(q.Vhost, broker.LedgerExchange)
				exchange.Qualifier = "(shared by all backups, so journal-remove leaves it)"
				keys = append(keys, exchange, ledgerBinding(q.Vhost, "to itself"))
			}
		}
		if !slices.Contains(noted[q.Vhost], q.Name) {
			keys = append(keys, ledgerBinding(q.Vhost, fmt.Sprintf("to queue %q (once its messages are read)", q.Name)))
		}
	}
	return keys, nil
}

func ledgerBinding(vhost, to string) definitions.Key {
	return definitions.Key{Kind: definitions.KindBinding, Vhost: vhost, Name: broker.LedgerExchange, Qualifier: to}
}

func unreadableLedger(where string) error {
	return reason.LimitUnknown.Because("the queue's entry in the delivery ledger is damaged or from a later release, so it is unknown "+
		"how many deliveries its messages have left. Upgrade this tool, or delete %s to start counting again", where)
}

const (
	// LedgerFolder is the folder in storage that has a storedLedger.
	LedgerFolder   = ".ledger/"
	maxLedgerBytes = 64 << 10
)

// storedLedger is the ledger as format 1 kept it, in storage. It is only read.
type storedLedger struct {
	store   storage.Store
	cluster string
}

func (l storedLedger) load(ctx context.Context, vhost, queue string) (safety.Usage, error) {
	key := LedgerFolder + strings.TrimPrefix(config.Fingerprint(l.cluster, vhost, queue), "sha256:") + ".json"
	stored, err := storage.ReadAll(ctx, l.store, key, maxLedgerBytes)
	if errors.Is(err, storage.ErrNotFound) {
		return safety.Usage{}, nil
	}
	if err != nil {
		return safety.Usage{}, fmt.Errorf("read the delivery ledger: %w", err)
	}
	var entry struct {
		FormatVersion int          `json:"format_version"`
		Usage         safety.Usage `json:"wear"`
	}
	if json.Unmarshal(stored, &entry) != nil || entry.FormatVersion != ledgerVersion {
		return safety.Usage{}, unreadableLedger(fmt.Sprintf("%s in %s", key, l.store))
	}
	entry.Usage.Free = false // Format 1 derived this from the broker's version, which is no evidence.
	return entry.Usage, nil
}
