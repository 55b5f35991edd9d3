package clitest

import (
	"net/http"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// The JSON that scripts depend on is spelt out here, apart from the product's types.

type manifest struct {
	ID            string `json:"backup_id"`
	Status        string
	Checksum      string `json:"manifest_checksum"`
	CreatedAt     int64  `json:"created_at"`
	CompletedAt   int64  `json:"completed_at"`
	TotalMessages int    `json:"total_messages"`
	TotalBytes    int    `json:"total_bytes"`
	TotalSegments int    `json:"total_segments"`
	Definitions   *struct{ Key string }
	Queues        []struct {
		Name, Protocol string
		Segments       []struct{ Key string }
	}
}

func (m manifest) queueNames() (names []string) {
	for _, q := range m.Queues {
		names = append(names, q.Name)
	}
	return names
}

type report struct {
	Status, Error    string
	RestoredMessages int `json:"restored_messages"`
	Backup           manifest
	Queues           []struct {
		Verified string
		Delivery map[string]int
	}
}

// backUp takes a complete backup with the given file.
func (s *shell) backUp(yaml, flags string) manifest {
	s.t.Helper()
	return decode[manifest](s.t, s.run("backup -f json -c "+s.file(yaml)+" "+flags, 0).stdout.String())
}

// restore runs a restore that must succeed, with the given file.
func (s *shell) restore(yaml, flags string) report {
	s.t.Helper()
	return decode[report](s.t, s.run("restore -f json -c "+s.file(yaml)+" "+flags, 0).stdout.String())
}

func (s *shell) listedIDs(flags string) (ids []string) {
	s.t.Helper()
	for _, m := range decode[[]manifest](s.t, s.run("list -f json "+flags, 0).stdout.String()) {
		ids = append(ids, m.ID)
	}
	return ids
}

func (s *shell) queuesIn(v *testbed.VHost) (names []string) {
	s.t.Helper()
	var queues []struct{ Name string }
	v.Broker.API(s.t, http.MethodGet, testbed.Path("queues", v.Name), nil, &queues)
	for _, q := range queues {
		names = append(names, q.Name)
	}
	return names
}
