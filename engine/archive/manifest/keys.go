package manifest

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strconv"
)

// The keys inside a backup's folder, and the extensions that name an object's encoding.
const (
	FileName          = "manifest.json"
	DefinitionsFolder = "definitions/"
	RollbackPrefix    = "rollback-before-import-"
	QueuesFolder      = "queues/"
	JournalFolder     = QueuesFolder + ".journal/"
	// DeletionMarker distinguishes the remains of a deletion from a backup that is being written.
	DeletionMarker = QueuesFolder + ".deleting"
	// AcceptanceKey has the allow_partial_queues of a job that adopted the backup.
	AcceptanceKey = QueuesFolder + ".accepted"

	ZstdExtension = ".zst"
	LZ4Extension  = ".lz4"
	AgeExtension  = ".age"
)

// maxNameBytes bounds a name's readable part. It leaves room under the limits
// that encrypting file systems put on a name and clouds on a key.
const maxNameBytes = 100

var (
	segmentKey     = regexp.MustCompile(`^queues/[^/]+/[^/]+/segment-(\d{4,9})(?:\.zst|\.lz4)?(?:\.age)?$`)
	journalKey     = regexp.MustCompile(`^queues/\.journal/segment-(\d{4,9})(?:\.zst|\.lz4)?(?:\.age)?$`)
	pageKey        = regexp.MustCompile(`^queues/\.pages/[0-9a-f]{32}\.json\.zst$`)
	definitionsKey = regexp.MustCompile(`^definitions/(?:definitions|rollback-before-import)[^/]*$`)
	windowsDevice  = regexp.MustCompile(`^(?i:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)`)
	laterCycle     = regexp.MustCompile(`^(.+)\.cycle-([1-9][0-9]{0,8})$`)
)

// QueueKey returns "<vhost>/<queue>" as it appears in keys. Different names get
// different keys, also where the file system ignores case.
func QueueKey(vhost, name string) string {
	return escapeName(vhost) + "/" + escapeName(name)
}

// escapeName percent-encodes a name. A name that is empty, has capitals or is
// too long also gets a digest of itself, after a "~" that no escaped text has.
func escapeName(name string) string {
	escaped := make([]byte, 0, len(name))
	needsDigest := name == ""
	for i := range len(name) {
		if len(escaped) >= maxNameBytes {
			needsDigest = true
			break
		}
		c := name[i]
		capital := 'A' <= c && c <= 'Z'
		needsDigest = needsDigest || capital
		plain := capital || 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '-' || c == '_' ||
			c == '.' && i > 0 && i < len(name)-1
		if plain && (i > 0 || !windowsDevice.MatchString(name)) {
			escaped = append(escaped, c)
		} else {
			escaped = fmt.Appendf(escaped, "%%%02x", c)
		}
	}
	if needsDigest {
		digest := sha256.Sum256([]byte(name))
		escaped = fmt.Appendf(escaped, "~%x", digest[:8])
	}
	return string(escaped)
}

// QueueFolder returns the folder of a queue's segments, with its final slash.
func QueueFolder(vhost, name string) string { return QueuesFolder + QueueKey(vhost, name) + "/" }

// SegmentName returns a segment's file name, without extensions.
func SegmentName(sequence int) string { return fmt.Sprintf("segment-%04d", sequence) }

// PageKey returns the key of the page with these stored bytes.
func PageKey(stored []byte) string {
	digest := sha256.Sum256(stored)
	return fmt.Sprintf("%s.pages/%x.json%s", QueuesFolder, digest[:16], ZstdExtension)
}

// SequenceOf returns the number in a segment's key, or 0 for any other key.
func SequenceOf(key string) int {
	match := segmentKey.FindStringSubmatch(key)
	if match == nil {
		match = journalKey.FindStringSubmatch(key)
	}
	if match == nil {
		return 0
	}
	sequence, _ := strconv.Atoi(match[1]) // The pattern admits only digits.
	return sequence
}

// IsContent reports whether a backup writes such a key. Other keys in its folder are not the backup's.
func IsContent(key string) bool {
	return segmentKey.MatchString(key) || journalKey.MatchString(key) || pageKey.MatchString(key) ||
		definitionsKey.MatchString(key) || key == DeletionMarker || key == LinkMarker || key == AcceptanceKey
}

// SplitCycle returns the id of a continuous backup's first cycle, and the number of the
// given cycle. Each cycle is a whole backup: "live", then "live.cycle-2" and so on.
func SplitCycle(id string) (first string, number int) {
	parts := laterCycle.FindStringSubmatch(id)
	if parts == nil {
		return id, 1
	}
	number, _ = strconv.Atoi(parts[2]) // The pattern admits only numbers that fit.
	return parts[1], number
}
