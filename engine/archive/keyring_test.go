package archive

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

func TestOnlyTheIdentityReadsAnEncryptedBackup(t *testing.T) {
	t.Parallel()
	store, records := memory.New(), messages(10)
	public, private := newKey()
	escrow, _ := newKey()
	public.Recipients = append(escrow.Recipients, public.Recipients...)
	b := writeBackup(t, must(New(store, public)), "b", WriteOptions{Compression: config.NoCompression}, records)
	for _, key := range storagetest.Keys(t, store, "") {
		if bytes.Contains(readKey(t, store, key), []byte("confidential")) {
			t.Errorf("%s is readable", key)
		}
	}
	wantError(t, b.Restorable(), ErrKey, "set encryption.identity")

	_, wrong := newKey()
	b = must(must(New(store, wrong)).Open(t.Context(), Ref{ID: "b"}))
	b.archive.store = hooked{Store: store, before: func(context.Context, string, string) error { return errors.New("a request was made") }}
	err := b.Restorable()
	wantError(t, err, ErrKey, "wrong key", public.Recipients[1][50:])
	if strings.Contains(strings.ToUpper(err.Error()), wrong.Identity.Reveal()[50:]) {
		t.Errorf("the error has the private key: %v", err)
	}
	_, err = b.Validate(t.Context(), true)
	wantError(t, err, ErrKey)

	a := must(New(store, private))
	wantRecords(t, a, "b", records)
	wantEqual(t, "definitions", string(must(must(a.Open(t.Context(), Ref{ID: "b"})).Definitions(t.Context()))), `{"users":["confidential"]}`)
}

func TestKeysWorkAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	identity := must(age.GenerateHybridIdentity())
	_, retired := newKey()
	public := identity.Recipient().String()
	file := "# created: 2027-01-02T08:00:00Z\n# public key: " + public + "\n" + identity.String() + "\n"
	store, records := memory.New(), messages(2)
	writeBackup(t, must(New(store, config.Encryption{Recipients: []string{" " + public + "\n"}})), "b", WriteOptions{}, records)

	for _, text := range []string{
		file,
		"\ufeff" + strings.ReplaceAll(file, "\n", "\r\n"),
		"  " + strings.ReplaceAll(file, "\n", " \n  "),
		retired.Identity.Reveal() + "\n" + file,
	} {
		wantRecords(t, must(New(store, config.Encryption{Identity: config.Secret(text)})), "b", records)
	}
}

func TestKeyErrorsNeverQuoteAKey(t *testing.T) {
	t.Parallel()
	public, private := newKey()
	secret := private.Identity.Reveal()
	for phrase, encryption := range map[string]config.Encryption{
		"encryption.recipients: entry 1": {Recipients: []string{secret}},
		"encryption.identity":            {Identity: config.Secret(secret[:len(secret)-1])},
		"keys of one kind":               {Recipients: append(public.Recipients, must(age.GenerateHybridIdentity()).Recipient().String())},
	} {
		_, err := New(memory.New(), encryption)
		wantError(t, err, nil, phrase)
		if strings.Contains(err.Error(), secret[20:30]) {
			t.Errorf("the error has the private key: %v", err)
		}
	}
}

func TestARestoreWithOnlyTheIdentityEncryptsItsSnapshot(t *testing.T) {
	t.Parallel()
	store := memory.New()
	public, private := newKey()
	writeBackup(t, must(New(store, public)), "b", WriteOptions{}, nil)
	b := must(must(New(store, private)).Open(t.Context(), Ref{ID: "b"}))

	inStore := must(b.PutRollback(t.Context(), []byte("hashes"), ""))
	if !regexp.MustCompile(`^memory/b/definitions/rollback-before-import-\d{8}T\d{6}Z\.zst\.age$`).MatchString(inStore) {
		t.Errorf("the snapshot is at %s", inStore)
	}
	if again := must(b.PutRollback(t.Context(), []byte("later"), "")); again == inStore {
		t.Error("a second snapshot took the place of the first")
	}
	local := must(b.PutRollback(t.Context(), []byte("hashes"), t.TempDir()))
	for _, data := range [][]byte{readKey(t, store, strings.TrimPrefix(inStore, "memory/")), must(os.ReadFile(local))} {
		frame := must(io.ReadAll(must(age.Decrypt(bytes.NewReader(data), must(age.ParseX25519Identity(private.Identity.Reveal()))))))
		wantEqual(t, "snapshot", string(must(zstd.DecodeTo(nil, frame))), "hashes")
	}
	wantEqual(t, "still valid", must(b.Validate(t.Context(), true)).Valid, true)
}
