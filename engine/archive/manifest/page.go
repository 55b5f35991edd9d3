package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
)

const (
	// minPageSegments is how many segments a running manifest lists before they move to a page. Fewer
	// would make a backup slow to open, and more would make each write of the manifest dear.
	minPageSegments = 256
	// maxPageSegments bounds the memory that encoding one page takes.
	maxPageSegments = 4096
)

// listName names the segments of one queue, or those of the journal.
type listName struct {
	Vhost   string `json:"vhost,omitempty"`
	Name    string `json:"name,omitempty"`
	Journal bool   `json:"journal,omitempty"`
}

// A page is a list of these.
type pagePart struct {
	listName

	Segments []Segment `json:"segments"`
}

func (m *Manifest) segmentLists() iter.Seq2[listName, *[]Segment] {
	return func(yield func(listName, *[]Segment) bool) {
		for i := range m.Queues {
			if q := &m.Queues[i]; !yield(listName{Vhost: q.Vhost, Name: q.Name}, &q.Segments) {
				return
			}
		}
		if m.Journal != nil {
			yield(listName{Journal: true}, &m.Journal.Segments)
		}
	}
}

// Pager moves the start of each list of segments out of a manifest that is written again and again,
// into pages that are written once. A write then costs the same however long the backup has run.
// Its zero value has no pages.
type Pager struct {
	pages []Object
	paged map[listName]pagedPrefix
}

// pagedPrefix is the start of a list that is in pages.
type pagedPrefix struct {
	count int
	last  Object
}

func (p pagedPrefix) isStartOf(list []Segment) bool {
	return 0 < p.count && p.count <= len(list) && list[p.count-1].Key == p.last.Key && list[p.count-1].Checksum == p.last.Checksum
}

// Encode is [Manifest.Encode] for the next state of one backup, which may only append to a list of
// segments or replace it. It calls store for each new page, and sets the Pages and FormatVersion of m.
func (p *Pager) Encode(m *Manifest, store func(page []byte) (Object, error)) ([]byte, error) {
	if !p.isStartOf(m) {
		*p = Pager{}
	}
	for m.Status == Running || len(p.pages) > 0 {
		if added, err := p.addPage(m, store); err != nil {
			return nil, err
		} else if !added {
			break
		}
	}
	m.Pages = slices.Clip(p.pages)
	m.FormatVersion = m.OldestVersion()
	rest := m.clone()
	for name, list := range rest.segmentLists() {
		*list = (*list)[p.paged[name].count:]
	}
	return rest.encode(m.Summary())
}

func (p *Pager) isStartOf(m *Manifest) bool {
	found := 0
	for name, list := range m.segmentLists() {
		if p.paged[name].isStartOf(*list) {
			found++
		}
	}
	return found == len(p.paged)
}

// addPage reports false if too few segments are left for a page.
func (p *Pager) addPage(m *Manifest, store func(page []byte) (Object, error)) (bool, error) {
	var parts []pagePart
	paged, count := map[listName]pagedPrefix{}, 0
	for name, list := range m.segmentLists() {
		from := p.paged[name].count
		to := min(len(*list), from+maxPageSegments-count)
		if to > from {
			parts, count = append(parts, pagePart{name, (*list)[from:to]}), count+to-from
		}
		if to > 0 {
			paged[name] = pagedPrefix{count: to, last: (*list)[to-1].Object}
		}
	}
	if count < minPageSegments {
		return false, nil
	}
	data, err := json.MarshalIndent(parts, "", "  ") // Without the indent, ParsePage could find it too dense.
	if err != nil {
		return false, err
	}
	if pagedBytes(p.pages)+int64(len(data)) > MaxBytes {
		return false, errTooLong
	}
	page, err := store(data)
	if err != nil {
		return false, err
	}
	p.pages, p.paged = append(p.pages, page), paged
	return true, nil
}

// pagedBytes cannot overflow on the sizes in a damaged manifest.
func pagedBytes(pages []Object) (sum int64) {
	for _, page := range pages {
		sum += min(page.UncompressedBytes, MaxBytes+1)
	}
	return sum
}

// Page is the decoded contents of one of a manifest's Pages.
type Page []pagePart

// ParsePage returns ErrDamaged for data that is no page.
func ParsePage(stored Object, data []byte) (Page, error) {
	var page Page
	err := errTooDense
	if !tooDense(data, 0) {
		err = json.Unmarshal(data, &page)
	}
	if err != nil {
		return nil, stored.Damaged(Malformed, "cannot be used: %v", err)
	}
	return page, nil
}

// AddPages makes a parsed manifest whole: it puts the segments of its pages,
// in order, before those that it lists itself. It returns ErrDamaged if they do not fit.
func (m *Manifest) AddPages(pages []Page) error {
	paged := map[listName][][]Segment{}
	for _, part := range slices.Concat(pages...) {
		paged[part.listName] = append(paged[part.listName], part.Segments)
	}
	for name, list := range m.segmentLists() {
		if parts, found := paged[name]; found {
			*list = slices.Concat(append(parts, *list)...)
			delete(paged, name)
		}
	}
	err := m.check()
	if len(paged) > 0 {
		err = errors.New("a page has segments of a queue that the manifest does not list")
	}
	if err != nil {
		return malformed(err)
	}
	return nil
}

func checkPages(pages []Object) error {
	for _, page := range pages {
		if err := page.check(pageKey); err != nil {
			return err
		}
	}
	if pagedBytes(pages) > MaxBytes {
		return fmt.Errorf("its pages are larger than the limit of %d MiB", MaxBytes>>20)
	}
	return nil
}

// clone lets the caller replace, but not change, each list of segments.
func (m *Manifest) clone() *Manifest {
	clone := *m
	clone.Queues = slices.Clone(m.Queues)
	if m.Journal != nil {
		clone.Journal = new(*m.Journal)
	}
	return &clone
}
