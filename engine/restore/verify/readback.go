package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/readback"
	"terraform-provider-rabbitmqbackup/engine/restore/report"
)

const notReadBack = "the content was not read back: "

// checkContent reads a queue, leaves it as it was, and finds each of the backup's messages in it.
// It leaves a note in place of a read that would prove nothing, or do harm.
func checkContent(ctx context.Context, job Job, t *plan.Tally, result *report.Queue) error {
	switch {
	case t.Messages == 0:
		result.Verified = config.VerifyContent
		return nil
	case t.TargetType() == config.Stream && t.OverAMQP10():
		result.Note(notReadBack + "a queue's messages were restored to a stream")
		return nil
	case t.TargetType() == config.Stream:
		result.Note(notReadBack + "a stream converts what is sent to it over AMQP 0-9-1")
		return nil
	}
	session := job.Reader.NewSession()
	defer session.Close()
	read, err := session.Read(ctx, t, 0, t.Messages)
	result.Note(read.Notes...)
	if refusal, refused := errors.AsType[readback.RefusedError](err); refused {
		result.Note(notReadBack + refusal.Error())
		return nil
	} else if err != nil {
		return err
	}
	if lost := firstMissing(read.Expected, read.Found, read.Reordered); lost != "" {
		return fmt.Errorf("%s of the backup is missing or altered in queue %s. Find what changed the queue. Then %s",
			lost, t.Target, t.Redo(job.Settings.RestartWith, "delete the queue and run the job again"))
	}
	result.Verified = config.VerifyContent
	return nil
}

// firstMissing names the first expected message that found lacks, or returns "".
// found may also have older messages, and duplicates after a kill.
func firstMissing(expected, found []uint64, anyOrder bool) string {
	if anyOrder {
		slices.Sort(expected)
		slices.Sort(found)
	}
	matched := 0
	for _, digest := range found {
		if matched < len(expected) && digest == expected[matched] {
			matched++
		}
	}
	switch {
	case matched == len(expected):
		return ""
	case anyOrder:
		return "a message"
	}
	return fmt.Sprintf("message %d of %d", matched+1, len(expected))
}
