package catalog

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// labelsOf adds a backup's shard to its labels, so that whatever chooses backups can choose a shard.
func labelsOf(m *manifest.Summary) map[string]string {
	if m.Selection.Shard == "" {
		return m.Labels
	}
	labels := map[string]string{config.ShardLabel: string(m.Selection.Shard)}
	maps.Copy(labels, m.Labels)
	return labels
}

// shardSetOf is the same for the series that differ only in the index of their shard.
func shardSetOf(m *manifest.Summary) string {
	first := m.Selection
	first.Shard = config.ShardOf(0, first.Shard.Count())
	return config.Fingerprint(m.SourceCluster, first, m.Labels)
}

// isPartOfSet reports whether the entry is one of several shards, of which the labels choose none.
func (e Entry) isPartOfSet(labels map[string]string) bool {
	return e.Shard.Count() > 1 && labels[config.ShardLabel] == ""
}

// checkShardSets takes the newest backup of each series. A shard that has one is judged with its series.
func (s *Status) checkShardSets(newest []Entry, labels map[string]string) {
	seen := map[string]bool{}
	for _, e := range newest {
		if !e.isPartOfSet(labels) || seen[e.ShardSet] {
			continue
		}
		seen[e.ShardSet] = true
		var missing []string
		for index := range e.Shard.Count() {
			shard := config.ShardOf(index, e.Shard.Count())
			if !slices.ContainsFunc(newest, func(other Entry) bool { return other.ShardSet == e.ShardSet && other.Shard == shard }) {
				missing = append(missing, string(shard))
			}
		}
		if len(missing) > 0 {
			s.fail(reason.ShardMissing, "backup %q is shard %s, and these shards of its set have no backup: %s. "+
				"Run their jobs, with the same selection and labels", e.ID, e.Shard, strings.Join(config.Capped(missing, maxNamesInReason), ", "))
		}
	}
}

// errLatestIsShard keeps a part of the queues from being taken for all of them.
func errLatestIsShard(e Entry) error {
	return fmt.Errorf("the latest backup, %q, is shard %s and has only a part of the queues. "+
		"Take each shard in turn, by its id or by a label from %s=%s to %[3]s=%[5]s",
		e.ID, e.Shard, config.ShardLabel, config.ShardOf(0, e.Shard.Count()), config.ShardOf(e.Shard.Count()-1, e.Shard.Count()))
}
