package companion

import (
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

const (
	otherQueuesOnly = "names or patterns in backup.journal.queues that match only the other queues"
	leaveOut        = "Use " + otherQueuesOnly
)

// refuseQueue finds what rules out a queue whatever its bindings are.
func (f facts) refuseQueue(q management.Queue) reason.Reason {
	_, expires := f.rulesOf(q).Limit("expires")
	temporary := func(what string) reason.Reason {
		return reason.JournalTemporaryQueue.Because("it %s, so it can vanish while its companion's bindings stay and hide from publishers that nothing is routed. %s", what, leaveOut)
	}
	switch {
	case !f.version.AtLeast(3, 13):
		return reason.JournalRelease.Because("the journal needs RabbitMQ 3.13 or later, and the broker runs %s. Upgrade the broker, or remove the journal section", f.version)
	case q.Type == config.Stream:
		return reason.JournalQueueType.Because("it is a stream, which a continuous backup follows without a journal. %s", leaveOut)
	case q.Type != config.Classic && q.Type != config.Quorum:
		return reason.JournalQueueType.Because("its type is %q, and only classic and quorum queues can be journaled. %s", q.Type, leaveOut)
	case q.Exclusive:
		return temporary("is exclusive")
	case q.AutoDelete:
		return temporary("is auto-delete")
	case !q.Durable:
		return temporary("is not durable")
	case expires:
		return temporary("expires when unused")
	}
	return reason.Reason{}
}

// refuseReplicas finds a companion that could be down while the queue is up. Every
// confirm waits for the companion, so publishers would then stall.
func (f facts) refuseReplicas(q management.Queue, companion string) reason.Reason {
	existing, exists := f.queues[companion]
	replicas, homes := f.nodes, q.Members
	if exists {
		replicas = existing.Members
	}
	if q.Type == config.Classic {
		homes = []string{q.Node}
	}
	survivesLoss := len(replicas) >= 3
	downOnlyWithQueue := len(homes) <= 2 && !slices.ContainsFunc(replicas, func(node string) bool { return !slices.Contains(homes, node) })
	switch {
	case existing.State == "minority" && q.State != "minority":
		return reason.Unavailable.Because("most replicas of its companion are down, so publishers would wait for their confirms. Start the nodes %q", replicas)
	case len(replicas) == 0, survivesLoss, downOnlyWithQueue:
		return reason.Reason{}
	}
	return reason.JournalReplicas.Because("its companion can have replicas only on %q, so the loss of one node could stall publishers while the queue is up. "+
		"Use a cluster of three nodes or more, and add replicas to existing companions with: rabbitmq-queues grow NODE all", replicas)
}

func (f clusterFacts) refuseForPolicyTag() reason.Reason {
	remedy := fmt.Sprintf("Add the tag, and repeat the user's other tags, with: rabbitmqctl set_user_tags -- %s policymaker", terminal.Quote(f.login.Username))
	if f.login.IsToken() {
		remedy = "Get a management_token with the scope tag:policymaker"
	}
	return reason.Denied.Because("%s lacks the policymaker tag, and only a policy of its own keeps other policies from changing a companion queue. %s", f.login, remedy)
}

func (f facts) refuseForQueueLimit() reason.Reason {
	return reason.JournalQueueLimit.Because("the vhost may have only %s, which leaves no room for a companion. Raise the vhost's max-queues limit by one for each journaled queue",
		terminal.Count(f.maxQueues, "queue"))
}

// deadLetterFeeds maps each queue that gets dead letters through the default exchange to one queue that sends them.
func (f facts) deadLetterFeeds() map[string]string {
	feeds := map[string]string{}
	for _, q := range f.queues {
		rules := f.rulesOf(q)
		exchange, deadLetters := rules.Setting("dead-letter-exchange")
		target, named := rules.Setting("dead-letter-routing-key")
		if earlier, found := feeds[target]; deadLetters && exchange == "" && named && (!found || q.Name < earlier) {
			feeds[target] = q.Name
		}
	}
	return feeds
}

// remarkOn records in what the journal of a queue differs from what the queue gets.
func (f facts) remarkOn(s *State, deadLetterFeeds map[string]string) {
	rules := f.rulesOf(s.Queue)
	if from, found := deadLetterFeeds[s.Queue.Name]; found {
		s.Bypass = reason.JournalBypassed.Because("queue %q sends it dead letters through the default exchange, and those are not journaled. Give that queue a named dead-letter exchange", from)
	}
	if federation := rules.Policy.Definition; federation.Has("federation-upstream") || federation.Has("federation-upstream-set") {
		s.Bypass = reason.JournalBypassed.Because("policy %q federates it, and messages from upstream pass no binding, so they are not journaled here. Journal the upstream queue too", rules.Policy.Name)
	}
	warn := func(text string) {
		s.Warnings = append(s.Warnings, fmt.Sprintf("journaled queue %q in vhost %q: %s", s.Queue.Name, f.vhost, text))
	}
	if s.Bypass.Code != "" {
		warn(s.Bypass.Text)
	}
	if !rules.DropsHead() {
		warn("when it is full it refuses publishes, and the journal has those messages too")
	}
}
