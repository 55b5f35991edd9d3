package main

import (
	"errors"
	"fmt"
	"slices"
)

// An outcome is how one run of a job ended. The first two are also a manifest's words.
type outcome string

const (
	complete outcome = "complete"
	partial  outcome = "partial"
	failed   outcome = "failed"
)

// A manifest is what the checker needs of a backup's claims. It is nil if the run left none.
type manifest struct {
	ID           string  `json:"backup_id"`
	Status       outcome `json:"status"`
	Messages     int     `json:"total_messages"`
	Queues       []entry `json:"queues"`
	Lacks        []coded `json:"lacks"`
	UnreadVhosts []struct {
		Code string `json:"reason_code"`
	} `json:"unread_vhosts"`
}

// An entry is a manifest's claims about one queue.
type entry struct {
	Name           string         `json:"name"`
	Status         outcome        `json:"status"`
	Code           string         `json:"reason_code"`
	Count          int            `json:"message_count"`
	Unseen         int            `json:"unseen_messages"`
	UnseenByCause  map[string]int `json:"unseen_by_cause"`
	UnseenUnknown  bool           `json:"unseen_unknown"`
	Effects        []coded        `json:"effects"`
	Republished    int            `json:"republished_messages"`
	UnchangedSince string         `json:"unchanged_since"`
}

type coded struct {
	Code string `json:"code"`
}

func (m *manifest) outcome() outcome {
	if m == nil {
		return failed
	}
	return m.Status
}

func (m *manifest) messages() int {
	if m == nil {
		return 0
	}
	return m.Messages
}

// entry returns the zero entry for a queue that the manifest does not list.
func (m *manifest) entry(queue string) entry {
	if m != nil {
		if i := slices.IndexFunc(m.Queues, func(e entry) bool { return e.Name == queue }); i >= 0 {
			return m.Queues[i]
		}
	}
	return entry{}
}

// vhostCodes returns the reasons for being partial that concern no one queue.
func (m *manifest) vhostCodes() (codes []string) {
	for _, lack := range m.Lacks {
		codes = append(codes, lack.Code)
	}
	for _, vhost := range m.UnreadVhosts {
		codes = append(codes, vhost.Code)
	}
	return codes
}

// codes returns every reason for being partial, each once.
func (m *manifest) codes() []string {
	if m == nil {
		return nil
	}
	codes := m.vhostCodes()
	for _, e := range m.Queues {
		if e.Status != complete {
			codes = append(codes, e.Code)
		}
	}
	slices.Sort(codes)
	return slices.Compact(codes)
}

// excuses are what a backup may plead for falling short, given what was drawn for it.
type excuses struct {
	// disturbed means that a fault struck, which may cost anything that the manifest admits.
	disturbed bool
	// byQueue has the reason codes that each queue may have otherwise.
	byQueue map[string][]string
}

// judge sets the manifest's claims against what the queues are known to hold. Whether the stored
// messages bear the claims out shows when they are read back.
func (m *manifest) judge(queues []*queue, allowed excuses) error {
	codes := m.codes()
	switch {
	case slices.Contains(codes, ""):
		return errors.New("it falls short without a reason code")
	case (m.Status == complete) != (len(codes) == 0):
		return fmt.Errorf("it is %s, with the reasons %v", m.Status, codes)
	case len(m.vhostCodes()) > 0 && !allowed.disturbed:
		return fmt.Errorf("nothing was drawn that explains %v", m.vhostCodes())
	}
	for _, q := range queues {
		var err error
		switch e := m.entry(q.name); {
		case e.Status == complete:
			err = e.checkCounts(q)
		case e.Name == "" && len(m.vhostCodes()) == 0:
			err = errors.New("it is not listed")
		case !allowed.disturbed && !slices.Contains(allowed.byQueue[q.name], e.Code):
			err = fmt.Errorf("nothing was drawn that explains %s", e.Code)
		}
		if err != nil {
			return fmt.Errorf("queue %s: %w", q.name, err)
		}
	}
	return nil
}

// checkCounts is for an entry that says it is complete.
func (e entry) checkCounts(q *queue) error {
	switch {
	case e.Unseen != e.UnseenByCause["with_consumers"]:
		return fmt.Errorf("it is complete with %d unseen messages, by cause %v", e.Unseen, e.UnseenByCause)
	case q.clients == publisherAndConsumer:
		return nil // It has no one depth.
	case e.Count < q.depth-q.held:
		return fmt.Errorf("it is complete with %d of %d ready messages", e.Count, q.depth-q.held)
	case q.clients != urgentPublisher && e.Count+e.Unseen != q.depth && !e.UnseenUnknown:
		return fmt.Errorf("%d captured and %d unseen messages are not the %d that it has", e.Count, e.Unseen, q.depth)
	default:
		return nil
	}
}
