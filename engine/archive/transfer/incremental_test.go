package transfer

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

func TestTheCopyOfAnIncrementalBackupNeedsNoOther(t *testing.T) {
	t.Parallel()
	from, records := memory.New(), at.Messages(6)
	first := at.WriteBackup(t, at.Plain(from), "a", archive.WriteOptions{MaxBytes: 1}, records[:4])
	original := at.WriteIncrement(t, at.Plain(from), "b", "a", records[4:])
	to := at.Must(filesystem.New(filepath.Join(t.TempDir(), "offsite")))

	_, err := run(t, from, at.Refusing(to, errFault, func(request, key string) bool { return request == "create" && key == manifestKey }))
	at.WantError(t, err, errFault)
	at.NoError(t, to.Delete(t.Context(), segmentKey(t, from, 1)))
	result := at.Must(run(t, from, to))
	at.WantEqual(t, "copied and skipped", []int{result.Copied.Objects, result.Skipped.Objects}, []int{1, 4})

	copied := open(t, to)
	at.WantEqual(t, "checksums", []string{result.ManifestChecksum, result.SourceChecksum}, []string{copied.Checksum, original.Checksum})
	at.WantEqual(t, "version", copied.Manifest.FormatVersion, 1)
	at.WantEqual(t, "stored_in", strings.Contains(string(at.ReadKey(t, to, manifestKey)), "stored_in"), false)
	at.WantEqual(t, "folders", slices.DeleteFunc(at.Must(to.Folders(t.Context(), "")), func(id string) bool { return id[0] == '.' }), []string{"b"})
	at.WantEqual(t, "valid", at.Must(copied.Validate(t.Context(), true)).Valid, true)
	at.WantRecords(t, at.Plain(to), "b", records)
	at.WantEqual(t, "already there", at.Must(run(t, from, to)).AlreadyThere, true)

	wantRefusal(t, from, from, ErrSameStorage)
	at.NoError(t, from.Delete(t.Context(), "a/"+first.Manifest.Queues[0].Segments[0].Key))
	wantRefusal(t, from, memory.New(), archive.ErrDamaged, `earlier backup "a" is missing`)
}
