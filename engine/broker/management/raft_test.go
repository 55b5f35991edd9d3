package management

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestAPositionIsSettledOnlyUnderALeaderThatAMajorityFollows(t *testing.T) {
	t.Parallel()
	member := func(state, membership string, term, last, applied int) string {
		return fmt.Sprintf(`{"Node Name":%q,"Raft State":%[1]q,"Membership":%q,"Term":%d,"Last Log Index":%d,"Commit Index":%d,"Last Applied":%[5]d}`,
			state, membership, term, last, applied)
	}
	const down = `{"Node Name":"n","Raft State":"noproc","Membership":"","Term":"","Last Log Index":"","Commit Index":"","Last Applied":""}`
	leader, follower := member("leader", "voter", 2, 9, 9), member("follower", "voter", 2, 8, 8)
	for name, c := range map[string]struct {
		members []string
		settled bool
	}{
		"alone":                 {[]string{leader}, true},
		"one of three down":     {[]string{down, leader, follower}, true},
		"two of three down":     {[]string{down, leader, down}, false},
		"followed by no voter":  {[]string{down, leader, member("follower", "promotable", 2, 9, 9)}, false},
		"no members":            {nil, false},
		"no leader":             {[]string{follower, follower, down}, false},
		"entries not applied":   {[]string{member("leader", "voter", 2, 9, 8)}, false},
		"an election has begun": {[]string{leader, follower, member("candidate", "voter", 3, 9, 9)}, false},
		"a follower is ahead":   {[]string{leader, follower, member("follower", "voter", 2, 10, 9)}, false},
		"a leader with no log":  {[]string{`{"Raft State":"leader"}`}, false},
	} {
		var members []raftMember
		if err := json.Unmarshal([]byte("["+strings.Join(c.members, ",")+"]"), &members); err != nil {
			t.Fatal(err)
		}
		position, settled := leaderPosition(members)
		if settled != c.settled || settled && position != (RaftPosition{Leader: "leader", Term: 2, Index: 9}) {
			t.Errorf("%s: the position is %+v, settled: %v", name, position, settled)
		}
	}
}
