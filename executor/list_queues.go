package main

import (
	"strconv"

	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// holdingsPage is the result of list --queue.
func holdingsPage(search *catalog.QueueSearch, patterns []string) *terminal.Page {
	page := new(terminal.Page)
	if len(search.Holdings) == 0 {
		for _, pattern := range patterns {
			remedy := config.Suggest(pattern, search.Names, "check the pattern, the storage's path and the labels.")
			page.Linef("%s", terminal.Sentences("No backup holds a queue that matches "+strconv.Quote(pattern), remedy))
		}
		return page
	}
	const journalColumn = 6
	rows := [][]string{{"ID", "STATUS", "STARTED", "VHOST", "QUEUE", "MESSAGES", "JOURNALED"}}
	var drained []string
	hasJournal := false
	for _, h := range search.Holdings {
		for _, q := range h.Queues {
			journaled := "-"
			if q.JournaledMessages != nil {
				journaled, hasJournal = terminal.Number(*q.JournaledMessages), true
			}
			rows = append(rows, []string{h.ID, string(h.Status), terminal.Time(h.CreatedAt), q.Vhost, q.Name, depthText(q.Snapshot), journaled})
		}
		if h.Drained {
			drained = append(drained, h.ID+": "+h.DrainRemark())
		}
	}
	if !hasJournal {
		for i, row := range rows {
			rows[i] = row[:journalColumn]
		}
	}
	page.Table(rows, journalColumn-1, journalColumn)
	page.List("Drained, and deleted only by id", drained)
	return page
}
