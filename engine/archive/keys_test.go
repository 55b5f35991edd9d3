package archive_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

func TestOnlyTheIdentityReadsAnEncryptedBackup(t *testing.T) {
	t.Parallel()
	store, records := memory.New(), at.Messages(10)
	public, private := at.NewKey()
	escrow, _ := at.NewKey()
	public.Recipients = append(escrow.Recipients, public.Recipients...)
	b := at.WriteBackup(t, at.Must(archive.New(store, public)), "b", archive.WriteOptions{Compression: config.NoCompression}, records)
	for _, key := range storagetest.Keys(t, store, "") {
		if bytes.Contains(at.ReadKey(t, store, key), []byte("confidential")) {
			t.Errorf("%s is readable", key)
		}
	}
	at.WantError(t, b.Restorable(), segment.ErrKey, "Use encryption.identity")

	_, wrong := at.NewKey()
	onlyManifest := at.Refusing(store, errors.New("a request was made"), func(_, key string) bool { return key != "b/manifest.json" })
	b = at.Must(at.Must(archive.New(onlyManifest, wrong)).Open(t.Context(), archive.Ref{ID: "b"}))
	err := b.Restorable()
	at.WantError(t, err, segment.ErrKey, "wrong key", public.Recipients[1][50:])
	if strings.Contains(strings.ToUpper(err.Error()), wrong.Identity.Reveal()[50:]) {
		t.Errorf("the error has the private key: %v", err)
	}
	_, err = b.Validate(t.Context(), true)
	at.WantError(t, err, segment.ErrKey)

	a := at.Must(archive.New(store, private))
	at.WantRecords(t, a, "b", records)
	at.WantEqual(t, "definitions", string(at.Must(at.Must(a.Open(t.Context(), archive.Ref{ID: "b"})).Definitions(t.Context()))), `{"users":["confidential"]}`)
}

func TestKeysWorkAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	identity := at.Must(age.GenerateHybridIdentity())
	_, retired := at.NewKey()
	public := identity.Recipient().String()
	file := "# created: 2027-01-02T08:00:00Z\n# public key: " + public + "\n" + identity.String() + "\n"
	store, records := memory.New(), at.Messages(2)
	at.WriteBackup(t, at.Must(archive.New(store, config.Encryption{Recipients: []string{" " + public + "\n"}})), "b", archive.WriteOptions{}, records)

	for _, text := range []string{
		file,
		"\ufeff" + strings.ReplaceAll(file, "\n", "\r\n"),
		"  " + strings.ReplaceAll(file, "\n", " \n  "),
		retired.Identity.Reveal() + "\n" + file,
	} {
		at.WantRecords(t, at.Must(archive.New(store, config.Encryption{Identity: config.Secret(text)})), "b", records)
	}
}

func TestKeyErrorsNeverQuoteAKey(t *testing.T) {
	t.Parallel()
	public, private := at.NewKey()
	secret := private.Identity.Reveal()
	for phrase, encryption := range map[string]config.Encryption{
		"encryption.recipients: entry 1": {Recipients: []string{secret}},
		"encryption.identity":            {Identity: config.Secret(secret[:len(secret)-1])},
		"keys of one kind":               {Recipients: append(public.Recipients, at.Must(age.GenerateHybridIdentity()).Recipient().String())},
	} {
		_, err := archive.New(memory.New(), encryption)
		at.WantError(t, err, nil, phrase)
		if strings.Contains(err.Error(), secret[20:30]) {
			t.Errorf("the error has the private key: %v", err)
		}
	}
}

func TestARestoreWithOnlyTheIdentityEncryptsItsSnapshot(t *testing.T) {
	t.Parallel()
	store := memory.New()
	public, private := at.NewKey()
	at.WriteBackup(t, at.Must(archive.New(store, public)), "b", archive.WriteOptions{}, nil)
	b := at.Must(at.Must(archive.New(store, private)).Open(t.Context(), archive.Ref{ID: "b"}))

	inStore := at.Must(b.SaveRollback(t.Context(), store, b.RollbackFolder(), []byte("hashes")))
	if !regexp.MustCompile(`^memory/b/definitions/rollback-before-import-\d{8}T\d{6}Z\.zst\.age$`).MatchString(inStore) {
		t.Errorf("the snapshot is at %s", inStore)
	}
	if again := at.Must(b.SaveRollback(t.Context(), store, b.RollbackFolder(), []byte("later"))); again == inStore {
		t.Error("a second snapshot took the place of the first")
	}
	local := at.Must(b.SaveRollback(t.Context(), at.Must(filesystem.New(t.TempDir())), "", []byte("hashes")))
	for _, data := range [][]byte{at.ReadKey(t, store, strings.TrimPrefix(inStore, "memory/")), at.Must(os.ReadFile(local))} {
		frame := at.Must(io.ReadAll(at.Must(age.Decrypt(bytes.NewReader(data), at.Must(age.ParseX25519Identity(private.Identity.Reveal()))))))
		at.WantEqual(t, "snapshot", string(at.Must(zstd.DecodeTo(nil, frame))), "hashes")
	}
	at.WantEqual(t, "still valid", at.Must(b.Validate(t.Context(), true)).Valid, true)
}

func TestAPlainSnapshotIsAJSONFileThatReplacesNone(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "new")
		for _, name := range []string{"20000101T000000Z", "20000101T000000Z-2"} {
			location := at.Must(archive.SavePlainRollback(t.Context(), at.Must(filesystem.New(dir)), "", []byte(name)))
			at.WantEqual(t, "location", location, filepath.ToSlash(dir)+"/rollback-before-import-"+name+".json")
			at.WantEqual(t, "snapshot", string(at.Must(os.ReadFile(location))), name)
		}
	})
}
