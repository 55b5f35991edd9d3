package manifest

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

const (
	// MaxBytes bounds a stored manifest.
	MaxBytes = 128 << 20
	// A manifest has at least this many bytes per object and per value, on
	// average. Denser JSON, such as a long list of {}, would take a hundred
	// times its size to decode.
	minBytesPerObject = 48
	minBytesPerValue  = 8
	// densityAllowance exempts that many objects and values from the averages.
	densityAllowance = 1 << 16
)

var (
	// ErrFormat means that the backup is in a format that this release cannot read.
	ErrFormat = errors.New("unsupported backup format")
	// ErrTooLarge is the damage of a stored manifest that is larger than MaxBytes.
	ErrTooLarge = malformed(fmt.Errorf("it is larger than the limit of %d MiB", MaxBytes>>20))

	errTooLong = fmt.Errorf("the manifest would be larger than the limit of %d MiB. "+
		"Raise segment_max_bytes and segment_max_interval_ms, or back up fewer queues in each job", MaxBytes>>20)
	errTooDense = errors.New("it has far more entries than a manifest of its size")

	checksumForm = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
)

// FromOriginalTool reports whether the original rabbitmq-backup wrote the
// backup. Its manifest can be read, and its segments cannot.
func (m *Manifest) FromOriginalTool() bool { return m.FormatVersion == 0 }

// FormatChecksum returns a SHA-256 digest as manifests write it.
func FormatChecksum(digest []byte) string { return "sha256:" + hex.EncodeToString(digest) }

// Checksum returns the checksum of stored bytes.
func Checksum(data []byte) string {
	digest := sha256.Sum256(data)
	return FormatChecksum(digest[:])
}

// Encode returns the bytes to store, which list every segment and no page. It refuses a manifest that Parse would refuse.
func (m *Manifest) Encode() ([]byte, error) {
	whole := *m
	whole.Pages = nil
	return whole.encode(whole.Summary())
}

func (m *Manifest) encode(summary *Summary) ([]byte, error) {
	if err := m.check(); err != nil {
		return nil, err
	}
	data, err := json.MarshalIndent(m, "", "  ")
	if err == nil {
		data, err = appendSummary(data, summary)
	}
	if err != nil {
		return nil, err
	}
	if len(data) > MaxBytes {
		return nil, errTooLong
	}
	return data, nil
}

// Parse returns ErrFormat or ErrDamaged for a manifest it cannot trust.
// One that has Pages is whole only after [Manifest.AddPages].
func Parse(data []byte) (*Manifest, error) {
	if tooDense(data, densityAllowance) {
		return nil, malformed(errTooDense)
	}
	m := new(Manifest)
	// A value of the wrong type does not stop Unmarshal, so the version is
	// known even where a later format has changed a field.
	err := json.Unmarshal(data, m)
	switch {
	case m.FormatVersion > FormatVersion:
		return nil, fmt.Errorf("%w: the backup has format_version %d, and this release reads up to version %d. To read it, upgrade to a newer release",
			ErrFormat, m.FormatVersion, FormatVersion)
	case err != nil:
	case m.FromOriginalTool() && m.Status == "":
		err = m.adoptOriginal()
	default:
		err = m.check()
	}
	if err != nil {
		return nil, malformed(err)
	}
	for i := range m.Queues {
		m.Queues[i].AddReasonCode()
	}
	return m, nil
}

// IsRunning reports whether stored is the running manifest of the job with that
// fingerprint. It stops after the fields that tell, so the manifest's size does not matter.
func IsRunning(stored io.Reader, fingerprint string) bool {
	var m Manifest
	wanted := map[json.Token]any{"format_version": &m.FormatVersion, "status": &m.Status, "fingerprint": &m.Fingerprint}
	decoder := json.NewDecoder(io.LimitReader(stored, MaxBytes))
	if start, _ := decoder.Token(); start != json.Delim('{') {
		return false
	}
	for len(wanted) > 0 {
		name, err := decoder.Token()
		if err != nil || decoder.Decode(cmp.Or[any](wanted[name], new(json.RawMessage))) != nil {
			return false
		}
		delete(wanted, name)
	}
	return 0 < m.FormatVersion && m.FormatVersion <= FormatVersion && m.Status == Running && m.Fingerprint == fingerprint
}

func malformed(err error) error {
	return &Damage{Key: FileName, Kind: Malformed, Problem: "cannot be used: " + err.Error()}
}

func tooDense(data []byte, allowance int) bool {
	var objects, values int
	inString := false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '{', c == 'n': // A null in a list decodes to a whole struct too.
			objects++
		case c == ',':
			values++
		}
	}
	return objects > allowance+len(data)/minBytesPerObject || values > allowance+len(data)/minBytesPerValue
}

// adoptOriginal fills in the fields that the original tool's manifests do not have.
func (m *Manifest) adoptOriginal() error {
	if m.BackupID == "" || m.CreatedAt == 0 || m.Queues == nil {
		return errors.New("it has no format_version, and also lacks backup_id, created_at or queues")
	}
	m.Status = Complete
	if m.CompletedAt == 0 {
		m.Status = Partial
	}
	for i := range m.Queues {
		m.Queues[i].Status = cmp.Or(m.Queues[i].Status, Captured)
	}
	return nil
}

// check verifies what every later use of the manifest relies on.
func (m *Manifest) check() error {
	if err := checkHeader(m.FormatVersion, m.Status); err != nil {
		return err
	}
	if oldest := m.OldestVersion(); m.FormatVersion < oldest {
		return fmt.Errorf("it has format_version %d, and fields of version %d", m.FormatVersion, oldest)
	}
	if m.Definitions != nil {
		if err := m.Definitions.check(definitionsKey); err != nil {
			return err
		}
	}
	queues, keys := map[[2]string]bool{}, map[string]bool{}
	for i := range m.Queues {
		queue := &m.Queues[i]
		name := [2]string{queue.Vhost, queue.Name}
		err := queue.check(keys)
		if queues[name] {
			err = errors.New("the queue is listed twice")
		}
		if err != nil {
			return fmt.Errorf("queue %.255q of vhost %.255q: %w", queue.Name, queue.Vhost, err)
		}
		queues[name] = true
	}
	if m.Journal != nil {
		if err := m.Journal.check(keys); err != nil {
			return fmt.Errorf("the journal: %w", err)
		}
	}
	return checkPages(m.Pages)
}

func checkHeader(version int, status Status) error {
	if version < 1 || version > FormatVersion {
		return fmt.Errorf("format_version %d does not exist", version)
	}
	if !slices.Contains([]Status{Complete, Partial, Running}, status) {
		return fmt.Errorf("status %.40q is unknown", status)
	}
	return nil
}

// check adds the queue's keys to seen.
func (q *Queue) check(seen map[string]bool) error {
	if !slices.Contains([]QueueStatus{Captured, Truncated, Unread, Skipped}, q.Status) {
		return fmt.Errorf("status %.40q is unknown", q.Status)
	}
	return checkSegments(q.Segments, segmentKey, seen)
}

func checkSegments(segments []Segment, layout *regexp.Regexp, seen map[string]bool) error {
	for _, segment := range segments {
		if err := segment.check(layout); err != nil {
			return err
		}
		if min(segment.RecordCount, segment.BodyBytes, segment.LargestMessage) < 0 {
			return fmt.Errorf("%q has a negative count", segment.Key)
		}
		if seen[segment.Key] {
			return fmt.Errorf("%q is listed twice", segment.Key)
		}
		seen[segment.Key] = true
	}
	return nil
}

func (o Object) check(layout *regexp.Regexp) error {
	switch {
	case storage.CheckKey(o.Key) != nil || !layout.MatchString(o.Key):
		return fmt.Errorf("key %.255q points outside the backup's own files", o.Key)
	case o.StoredIn != "" && (layout != segmentKey || config.ValidateBackupID(o.StoredIn) != nil):
		return fmt.Errorf("%q cannot be stored in backup %.255q", o.Key, o.StoredIn)
	case o.SizeBytes < 0 || o.UncompressedBytes < 0:
		return fmt.Errorf("%q has a negative size", o.Key)
	case !checksumForm.MatchString(o.Checksum):
		return fmt.Errorf("%q has no SHA-256 checksum", o.Key)
	}
	return nil
}

// proseCodes gives codes to the reasons on which a resumed job acts. Older
// manifests and checkpoints stored only the reason's text, which began like this.
var proseCodes = map[string]reason.Code{
	"it was deleted during the backup":       reason.Deleted,
	"it was deleted and created again":       reason.Replaced,
	"some of its offsets were not delivered": reason.Undelivered,
}

// AddReasonCode migrates an entry that was stored with prose alone.
func (q *Queue) AddReasonCode() {
	if q.ReasonCode != "" || q.Reason == "" {
		return
	}
	for beginning, code := range proseCodes {
		if strings.HasPrefix(q.Reason, beginning) {
			q.ReasonCode = code
		}
	}
}
