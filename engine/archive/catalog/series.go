package catalog

import (
	"context"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/archive"
)

// Series is the finished backups of one series, which a job lists at most once. It is safe for concurrent use.
type Series struct {
	backups *archive.Archive
	name    string

	mu       sync.Mutex
	listed   bool
	finished []Entry
}

// NewSeries takes an [Entry.Series]. It makes no request.
func NewSeries(backups *archive.Archive, name string) *Series {
	return &Series{backups: backups, name: name}
}

// walk goes through the backups newest first.
func (s *Series) walk(ctx context.Context) (walk, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.listed {
		entries, err := listUndeleted(ctx, s.backups)
		if err != nil {
			return walk{}, err
		}
		s.listed, s.finished = true, finishedBySeries(entries)[s.name]
	}
	return walk{s.backups, s.finished}, nil
}
