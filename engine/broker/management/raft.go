package management

import "context"

// RaftPosition is the end of a quorum queue's log. Every change to the queue's messages adds an entry.
type RaftPosition struct {
	Leader      string
	Term, Index int64
}

// raftMember has untyped numbers, because a member that is down has strings in their place.
type raftMember struct {
	Node       string `json:"Node Name"`
	State      any    `json:"Raft State"`
	Membership any    `json:"Membership"`
	Term       any    `json:"Term"`
	Last       any    `json:"Last Log Index"`
	Committed  any    `json:"Commit Index"`
	Applied    any    `json:"Last Applied"`
}

// RaftPosition returns the position of a quorum queue's leader. It is settled if the leader has
// applied its whole log, and a majority shows that it still leads. Before 3.13 the answer is a 404.
func (c *Client) RaftPosition(ctx context.Context, vhost, name string) (_ RaftPosition, settled bool, _ error) {
	members, err := get[[]raftMember](ctx, c, Path("queues", "quorum", vhost, name, "status"))
	if err != nil {
		return RaftPosition{}, false, err
	}
	position, settled := leaderPosition(members)
	return position, settled, nil
}

func leaderPosition(members []raftMember) (position RaftPosition, settled bool) {
	for _, m := range members {
		if m.State == "leader" {
			position = RaftPosition{Leader: m.Node, Term: raftNumber(m.Term), Index: raftNumber(m.Last)}
			settled = min(position.Term, position.Index) > 0 && raftNumber(m.Committed) == position.Index && raftNumber(m.Applied) == position.Index
		}
	}
	// A leader that is cut off from the others does not know that the queue has moved on.
	agreeing := 0
	for _, m := range members {
		term := raftNumber(m.Term)
		if term > position.Term || raftNumber(m.Last) > position.Index {
			return position, false
		}
		if term == position.Term && (m.Membership == nil || m.Membership == "voter") {
			agreeing++
		}
	}
	return position, settled && agreeing > len(members)/2
}

// raftNumber returns 0 for anything but a number.
func raftNumber(value any) int64 {
	number, _ := value.(float64)
	return int64(number)
}

// BindingsBetween lists the bindings from an exchange to one queue.
func (c *Client) BindingsBetween(ctx context.Context, vhost, exchange, queue string) ([]Binding, error) {
	return get[[]Binding](ctx, c, Path("bindings", vhost, "e", exchange, "q", queue))
}
