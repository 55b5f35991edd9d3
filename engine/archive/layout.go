package archive

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	manifestName      = "manifest.json"
	definitionsFolder = "definitions/"
	rollbackStem      = "rollback-before-import-"
	queuesFolder      = "queues/"
	// deletionMarker tells what a deletion left from what a job is still writing.
	deletionMarker = queuesFolder + ".deleting"

	// maxNameBytes bounds a name's readable part. It leaves room under the
	// limits that encrypting file systems put on a name and clouds on a key.
	maxNameBytes = 100
)

var (
	segmentKey     = regexp.MustCompile(`^queues/[^/]+/[^/]+/segment-(\d{4,9})(?:\.zst|\.lz4)?(?:\.age)?$`)
	definitionsKey = regexp.MustCompile(`^definitions/(?:definitions|rollback-before-import)[^/]*$`)
	windowsDevice  = regexp.MustCompile(`^(?i:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)`)
)

// QueueKey returns "<vhost>/<queue>" as it appears in keys. Different names get
// different keys, also where the file system ignores case.
func QueueKey(vhost, name string) string {
	return escapeName(vhost) + "/" + escapeName(name)
}

// escapeName percent-encodes a name. One that is empty, has capitals or had to
// be cut also gets a digest of itself, after a "~" that no escaped text has.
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

// fullKey turns a key relative to a backup into one in the store.
func fullKey(id, key string) string { return id + "/" + key }

// relativeKey is the inverse of fullKey.
func relativeKey(id, key string) string { return strings.TrimPrefix(key, id+"/") }

func queueFolder(vhost, name string) string { return queuesFolder + QueueKey(vhost, name) + "/" }

func segmentName(sequence int) string { return fmt.Sprintf("segment-%04d", sequence) }

// sequenceOf returns the number in a segment's key, or 0 for any other key.
func sequenceOf(key string) int {
	match := segmentKey.FindStringSubmatch(key)
	if match == nil {
		return 0
	}
	sequence, _ := strconv.Atoi(match[1]) // The pattern admits only digits.
	return sequence
}

// isContent reports whether a backup, rather than its neighbours in the store,
// would have written this key.
func isContent(key string) bool {
	return segmentKey.MatchString(key) || definitionsKey.MatchString(key) || key == deletionMarker
}
