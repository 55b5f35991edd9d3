package manifest

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// Summary is what a list of backups needs of a manifest. A stored manifest ends with its summary, and
// with a digest of all the bytes before that digest, so that a listing need not parse the queues.
type Summary struct {
	FormatVersion   int               `json:"format_version"`
	Status          Status            `json:"status"`
	CreatedAt       int64             `json:"created_at"`
	CompletedAt     int64             `json:"completed_at"`
	SourceCluster   string            `json:"source_cluster"`
	RabbitMQVersion string            `json:"rabbitmq_version"`
	Labels          map[string]string `json:"labels,omitempty"`
	Selection       config.Selection  `json:"selection"`
	Encrypted       bool              `json:"encrypted,omitempty"`
	EncryptedTo     []string          `json:"encrypted_to,omitempty"`
	TotalQueues     int               `json:"total_queues"`
	TotalMessages   int64             `json:"total_messages"`
	TotalBytes      int64             `json:"total_bytes"`
	TotalSegments   int               `json:"total_segments"`
	// Referred is [Manifest.Referred].
	Referred Referred `json:"referred,omitzero"`
	// Unseen is [Manifest.Unseen].
	Unseen *int64          `json:"unseen"`
	Lacks  []reason.Reason `json:"lacks,omitempty"`
	// OnlyAcceptedShortfalls and OnlyCopy are the results of the manifest's methods.
	OnlyAcceptedShortfalls bool     `json:"only_accepted_shortfalls,omitempty"`
	OnlyCopy               bool     `json:"only_copy,omitempty"`
	DrainedMessages        int64    `json:"drained_messages,omitempty"`
	JournaledMessages      int64    `json:"journaled_messages,omitempty"`
	Pages                  []Object `json:"pages,omitempty"`
}

// Summary takes a whole manifest.
func (m *Manifest) Summary() *Summary {
	encrypted := m.Definitions != nil && m.Definitions.Encrypted()
	for segment := range m.Segments() {
		if encrypted = encrypted || segment.Encrypted(); encrypted {
			break
		}
	}
	return &Summary{
		FormatVersion: m.FormatVersion, Status: m.Status, CreatedAt: m.CreatedAt, CompletedAt: m.CompletedAt,
		SourceCluster: m.SourceCluster, RabbitMQVersion: m.RabbitMQVersion, Labels: m.Labels, Selection: m.Selection,
		Encrypted: encrypted, EncryptedTo: m.EncryptedTo(),
		TotalQueues: len(m.Queues), TotalMessages: m.TotalMessages, TotalBytes: m.TotalBytes, TotalSegments: m.TotalSegments,
		Referred: m.Referred(), Unseen: m.Unseen(), Lacks: m.Lacks, OnlyAcceptedShortfalls: m.OnlyAcceptedShortfalls(),
		OnlyCopy: m.IsOnlyCopy(), DrainedMessages: m.DrainedMessages(), JournaledMessages: m.Journal.MessageCount(), Pages: m.Pages,
	}
}

// These are the last bytes of a manifest. No string has a line break, and only its own fields have this indent.
const (
	summaryField = ",\n  \"summary\": "
	digestField  = ",\n  \"digest\": \"%s\"\n}\n"
)

var digestFieldBytes = len(fmt.Sprintf(digestField, Checksum(nil)))

// appendSummary takes a manifest's indented JSON.
func appendSummary(data []byte, summary *Summary) ([]byte, error) {
	encoded, err := json.MarshalIndent(summary, "  ", "  ")
	if err != nil {
		return nil, err
	}
	data = append(append(bytes.TrimSuffix(data, []byte("\n}")), summaryField...), encoded...)
	return fmt.Appendf(data, digestField, Checksum(data)), nil
}

// ParseSummary returns the summary and the [Checksum] of a stored manifest. The digest shows that the bytes are
// as they were encoded, which refuses what Parse would. Without that evidence the summary is nil, and Parse must decide.
func ParseSummary(data []byte) (_ *Summary, checksum string) {
	end := max(0, len(data)-digestFieldBytes)
	start := bytes.LastIndex(data[:end], []byte(summaryField))
	if start < 0 {
		return nil, ""
	}
	encoded := data[start+len(summaryField) : end]
	hash := sha256.New()
	hash.Write(data[:end])
	summary := new(Summary)
	if string(data[end:]) != fmt.Sprintf(digestField, FormatChecksum(hash.Sum(nil))) ||
		tooDense(encoded, densityAllowance) || json.Unmarshal(encoded, summary) != nil ||
		checkHeader(summary.FormatVersion, summary.Status) != nil || checkPages(summary.Pages) != nil {
		return nil, ""
	}
	hash.Write(data[end:])
	return summary, FormatChecksum(hash.Sum(nil))
}
