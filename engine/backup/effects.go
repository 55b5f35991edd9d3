package backup

import (
	"errors"
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/hold"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// reportEffects keeps what a read did to the source, for the manifest. The log has it too, as the job may yet fail.
func (c *capture) reportEffects(outcome hold.Result, raisedAlarm bool, readErr error) {
	report := func(happened bool, effect reason.Reason) {
		if happened && !slices.Contains(c.effects, effect) {
			c.effects = append(c.effects, effect)
			c.queue.events.Log().Warn(effect.Text)
		}
	}
	c.republished += outcome.Republished
	report(outcome.Republished > 0, reason.Republished.Because(
		"%d messages were on their last delivery, so they were published back and are now at the queue's tail", outcome.Republished))
	report(outcome.Altered > 0, reason.Republished.Because(
		"%d of the messages published back lost their user_id, which only that user may publish; the backup has the originals", outcome.Altered))
	report(outcome.InDoubt > 0, reason.Republished.Because(
		"up to %d of the messages published back may be in the queue twice, because their confirms were lost", outcome.InDoubt))
	report(outcome.Dropped > 0, reason.MessagesDropped.Because(
		"%d messages were on their last delivery and could not be published back (%v), so the broker has dropped or dead-lettered them",
		outcome.Dropped, outcome.Failure))
	report(outcome.Rotated && !errors.Is(readErr, broker.ErrNotFound), reason.Reordered.Because(
		"a read ended part way, so the messages that it had taken may now be behind others that were delivered before"))
	report(raisedAlarm, reason.MemoryAlarm.Because(
		"the broker reached its memory alarm during the read, which blocks every publisher until memory is freed"))
	if outcome.Dropped > 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.dropped = append(c.dropped, manifest.AboutQueue(c.queue.Vhost, c.queue.Name, c.effects[slices.IndexFunc(c.effects, isDrop)].Text))
	}
}

func isDrop(effect reason.Reason) bool { return effect.Code == reason.MessagesDropped }

// withDrops fails a job that has cost the source a message, whatever else became of it.
func (r *run) withDrops(result *Result, err error) (*Result, error) {
	if len(r.dropped) == 0 {
		return result, err
	}
	remedy := fmt.Errorf("backup %q is finished and has those messages; restore them from it", r.job.BackupID)
	if err != nil {
		remedy = fmt.Errorf("the job has failed too: %w; run it again under the same backup_id, which keeps the queues that it has stored", err)
	}
	return nil, fmt.Errorf("the source lost messages: queue %s; %w", r.dropped[0]+andMore(len(r.dropped)-1), remedy)
}

func andMore(queues int) string {
	if queues == 0 {
		return ""
	}
	return fmt.Sprintf(", as in %d more queues that the log names", queues)
}
