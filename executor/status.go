package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// maxDamageShown keeps the text readable when a whole folder is lost. The JSON has every file.
const maxDamageShown = 20

func newStatusCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status --path URL",
		Short: "Check that the newest backups are recent and whole",
		Long: `Check the newest backup of each series: the backups of one cluster, selection and set of labels.
It needs only to read and list the storage: no broker, and no private key. In a terminal, it
also draws the last two weeks' backups, journal coverage and gaps on a timeline.

The exit code is 1 if there is no backup, if a newest backup is too old, falls short or has lost
a file, or if a backup that may be the newest is unreadable or misdated. A journal's age is
that of its coverage, and it falls short if it is known to have lost messages within --max-age.`,
		Example: `  rabbitmq-backup status --path ./backups
  rabbitmq-backup status --path s3://backups/prod --label schedule=hourly --max-age 90m
  rabbitmq-backup status --config backup.yaml --format json`,
		Args: onlyFlags,
	}
	flags, format := addStorageFlags(cmd), addFormatFlag(cmd)
	flags.keys = append(flags.keys, "labels")
	var maxAge catalog.Age
	cmd.Flags().TextVar(&maxAge, "max-age", catalog.Age(catalog.DefaultMaxAge), "fail if a series' newest backup is older than this `TIME`, such as 90m, 26h or 7d")
	cmd.RunE = flags.run(c, func(ctx context.Context, job config.Job, observer event.Observer) error {
		status, err := engine.Status(ctx, engine.StatusRequest{Job: job, MaxAge: time.Duration(maxAge)}, observer)
		if err != nil {
			return err
		}
		page := statusPage(status)
		if width, _, err := term.GetSize(int(c.stdout.Fd())); err == nil {
			addTimeline(page, status.Series, time.Now(), width)
		}
		if err := format.print(c.stdout, status, page.Print); err != nil || status.OK {
			return err
		}
		return fmt.Errorf("the backups have %s. The command's output has the details", terminal.Count(len(status.Problems), "problem"))
	})
	return cmd
}

func statusPage(status *catalog.Status) *terminal.Page {
	page := new(terminal.Page)
	page.Linef("The backups are %s.", verdict(status.OK))
	page.List("Problems", reasonTexts(status.Problems))
	page.List("Notes", status.Notes)
	for _, series := range status.Series {
		page.Linef("")
		addSeries(page, series)
	}
	return page
}

func verdict(ok bool) string {
	if ok {
		return "OK"
	}
	return "NOT OK"
}

func reasonTexts(reasons []reason.Reason) (texts []string) {
	for _, r := range reasons {
		texts = append(texts, r.Text)
	}
	return texts
}

func addSeries(page *terminal.Page, series catalog.SeriesStatus) {
	newest, files := series.Newest, "all there, at their sizes"
	if len(series.Damage) > 0 {
		files = "damaged"
	}
	rows := [][]string{
		{"Series", fmt.Sprintf("%s: %s", newest.SourceCluster, verdict(series.OK))},
		{"Labels", cmp.Or(terminal.Labels(newest.Labels), "none")},
		{"Selection", describeSelection(series.Selection)},
		{"Newest", fmt.Sprintf("%s (%s), started %s", newest.ID, newest.Status, terminal.Time(newest.CreatedAt))},
		{"Age", terminal.Duration(time.Duration(series.AgeSeconds) * time.Second)},
		{"Files", files},
	}
	var gaps []string
	if journal := series.Journal; journal != nil {
		rows = append(rows, []string{"Journal", journal.String()})
		for _, gap := range slices.Backward(journal.Gaps) {
			gaps = append(gaps, gap.String())
		}
	}
	page.Table(rows)
	var damage []string
	for _, d := range series.Damage {
		damage = append(damage, d.Error())
	}
	short := reasonTexts(newest.Lacks)
	for _, vhost := range series.UnreadVhosts {
		short = append(short, vhost.String())
	}
	var failing, accepted manifest.ShortGroups
	for _, q := range series.ShortQueues {
		if why := (reason.Reason{Code: q.ReasonCode, Text: q.Reason}); q.Accepted {
			accepted.Add(q.Vhost, q.Name, why)
		} else {
			failing.Add(q.Vhost, q.Name, why)
		}
	}
	page.List("Damage", config.Capped(damage, maxDamageShown))
	page.List("Not fully backed up", append(short, failing.Lines("")...))
	page.List("Not fully backed up, and accepted", accepted.Lines(""))
	page.List("Gaps in the journal, newest first", config.Capped(gaps, maxDamageShown))
	page.List("Last good copies", series.LastGoodCopies.Lines())
}

// describeSelection uses JSON, which is also how a job's file can write a selection on one line.
func describeSelection(selection config.Selection) string {
	text, err := json.Marshal(selection)
	if err != nil || string(text) == "{}" {
		return "all queues"
	}
	return string(text)
}
