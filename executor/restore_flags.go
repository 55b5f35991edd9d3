package main

import (
	"errors"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// addRestoreFlags adds the flags of the restore section. The target has none, because its URL holds a password.
func addRestoreFlags(s *settingFlags) {
	cmd, flags, r := s.cmd, s.cmd.Flags(), &s.values.Restore
	name := func(flag, key string) string { return s.name(flag, "restore."+key) }
	same := func(key string) string { return name(strings.ReplaceAll(key, "_", "-"), key) }

	flags.StringArrayVar(&r.Queues.Include, name("queue", "queues.include"), nil, "only queues whose name in the backup matches this `GLOB` (repeatable)")
	flags.StringArrayVar(&r.Queues.Exclude, name("exclude-queue", "queues.exclude"), nil, "not the queues that match this `GLOB`, in any vhost (repeatable)")
	flags.StringArrayVar(&r.Queues.ExcludeInVhost, name("exclude-in-vhost", "queues.exclude_in_vhost"), nil,
		"not the queues that match this `VHOST/GLOB`, such as shop/orders (repeatable)")
	flags.StringArrayVar(&r.Queues.Vhosts, name("vhost", "queues.vhosts"), nil, "only the backup's vhost of this `NAME` (repeatable)")

	addFilterFlags(cmd, &r.Messages)
	name("routing-key", "messages.routing_keys")
	name("header", "messages.headers")
	name("message-id", "messages.message_ids")

	flags.Var((*mappingFlag)(&r.QueueMapping), same("queue_mapping"), "restore a queue under a new name (repeatable)")
	flags.Var((*mappingFlag)(&r.VhostMapping), same("vhost_mapping"), "restore a vhost under a new name (repeatable)")
	flags.Var((*mappingFlag)(&r.ExchangeMapping), same("exchange_mapping"), "restore an exchange under a new name (repeatable)")

	flags.Func(name("since", "time_window_start"), "no message before this `TIME`: RFC 3339 or epoch milliseconds", parseInto(&r.TimeWindowStart))
	flags.Func(name("until", "time_window_end"), "no message after this `TIME`", parseInto(&r.TimeWindowEnd))
	addChoiceFlag(cmd, &r.TimeField, same("time_field"),
		"the `FIELD` that --since and --until compare: backed_up_at, timestamp (the publisher's), stored_at (streams) or arrived_at (the journal)",
		config.BackedUpAt, config.PublishedAt, config.StoredAt, config.ArrivedAt)
	flags.Func(same("as_of"), "restore from the journal what the queues held at this `TIME`, or latest", parseInto(&r.AsOf))

	flags.BoolVar(&r.AllowPartial, same("allow_partial"), r.AllowPartial, "restore even if the backup lacks part of what is selected")
	addChoiceFlag(cmd, &r.OnNonemptyQueue, same("on_nonempty_queue"), "the `RULE` for a queue that holds messages: fail or append",
		config.NonemptyFail, config.NonemptyAppend)
	addChoiceFlag(cmd, &r.OnConflict, same("on_conflict"), "the `RULE` for a definition that differs on the target: fail, keep or overwrite",
		config.ConflictFail, config.ConflictKeep, config.ConflictOverwrite)
	flags.BoolVar(&r.RestoreDefinitions, same("restore_definitions"), r.RestoreDefinitions, "restore the topology before the messages; =false turns that off")
	flags.BoolVar(&r.CreateMissingQueues, same("create_missing_queues"), r.CreateMissingQueues, "declare missing queues with their recorded arguments")
	addChoiceFlag(cmd, &r.PublishMode, same("publish_mode"), "the `MODE` by which messages reach their queue: exchange, direct-to-queue or replay",
		config.PublishExchange, config.PublishDirect, config.PublishReplay)
	addChoiceFlag(cmd, &r.UserID, same("user_id"), "the `RULE` for the user_id property: keep or drop", config.UserIDKeep, config.UserIDDrop)
	flags.IntVar(&r.RateLimitMessagesPerSec, name("rate-limit", "rate_limit_messages_per_sec"), 0, "publish at most this `NUMBER` of messages a second, over all queues")
	flags.StringVar(&r.RollbackPath, same("rollback_path"), "", "save the target's earlier definitions in this `DIRECTORY`, instead of beside the backup")
	addChoiceFlag(cmd, &r.Verify, same("verify"), "the `CHECK` afterwards: count compares depths, and content reads the messages back",
		config.VerifyCount, config.VerifyContent)
}

// mappingFlag gathers repeated renamings. It does not split a name at its commas.
type mappingFlag map[string]string

func (m *mappingFlag) String() string { return terminal.Labels(*m) }

func (*mappingFlag) Type() string { return "OLD=NEW" }

func (m *mappingFlag) Set(pair string) error {
	old, renamed, _ := strings.Cut(pair, "=")
	switch _, repeated := (*m)[old]; {
	case old == "" || renamed == "":
		return errors.New("write OLD=NEW")
	case strings.Contains(renamed, "="):
		return errors.New("it is unclear which = separates the names. Map a name that has = in a --config file")
	case repeated:
		return errors.New("this name is mapped twice. Map each name once")
	case *m == nil:
		*m = mappingFlag{}
	}
	(*m)[old] = renamed
	return nil
}
