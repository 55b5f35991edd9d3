package archive_test

import (
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

func damageKinds(v *archive.Validation) map[string]manifest.DamageKind {
	kinds := map[string]manifest.DamageKind{}
	for _, damage := range v.Damage {
		kinds[damage.Key] = damage.Kind
	}
	return kinds
}

func TestValidateReportsAllDamageInOnePass(t *testing.T) {
	t.Parallel()
	store := memory.New()
	m := at.WriteBackup(t, at.Plain(store), "b", archive.WriteOptions{MaxBytes: 1}, at.Messages(7)).Manifest
	key := func(i int) string { return m.Queues[0].Segments[i].Key }
	at.NoError(t, store.Delete(t.Context(), "b/"+key(0)))
	at.PutKey(t, store, "b/"+key(1), []byte("cut"))
	at.FlipBit(t, store, "b/"+key(3), 100)
	at.FlipBit(t, store, "b/"+m.Definitions.Key, 0)
	at.RewriteManifest(t, store, "b", func(m *manifest.Manifest) { m.Queues[0].Segments[4].RecordCount++ })
	tiered := at.Hooked{Store: store, Describe: func(o *storage.Object) { o.Archived = o.Key == "b/"+key(2) }}
	b := at.Must(at.Plain(tiered).Open(t.Context(), archive.Ref{ID: "b"}))

	want := map[string]manifest.DamageKind{key(0): manifest.Missing, key(1): manifest.WrongSize, key(2): manifest.Archived, "manifest.json": manifest.Inconsistent}
	at.WantEqual(t, "quick", damageKinds(at.Must(b.Validate(t.Context(), false))), want)

	want[key(3)], want[m.Definitions.Key], want[key(4)] = manifest.WrongChecksum, manifest.WrongChecksum, manifest.Malformed
	deep := at.Must(b.Validate(t.Context(), true))
	at.WantEqual(t, "deep", damageKinds(deep), want)
	at.WantEqual(t, "verdict", []any{deep.Valid, deep.RecordsChecked, deep.Records}, []any{false, true, int64(2)})
	at.WantError(t, b.Restorable(), archive.ErrDamaged, "counts 7 messages")
	_, err := b.Definitions(t.Context())
	at.WantError(t, err, archive.ErrDamaged, "checksum")
}

func TestDeepValidationFindsEveryFlippedBit(t *testing.T) {
	t.Parallel()
	for _, compression := range at.Compressions {
		store := memory.New()
		b := at.WriteBackup(t, at.Plain(store), "b", archive.WriteOptions{Compression: compression}, at.Messages(1), func(m *manifest.Manifest) { m.Definitions = nil })
		segment := b.Manifest.Queues[0].Segments[0]
		for bit := range int(segment.SizeBytes) * 8 {
			at.FlipBit(t, store, "b/"+segment.Key, bit)
			at.WantEqual(t, "damage", damageKinds(at.Must(b.Validate(t.Context(), true))), map[string]manifest.DamageKind{segment.Key: manifest.WrongChecksum})
			at.FlipBit(t, store, "b/"+segment.Key, bit)
		}
	}
}

func TestChecksumsValidateWithoutTheIdentity(t *testing.T) {
	t.Parallel()
	store := memory.New()
	public, _ := at.NewKey()
	segment := at.WriteBackup(t, at.Must(archive.New(store, public)), "b", archive.WriteOptions{}, at.Messages(3)).Manifest.Queues[0].Segments[0]
	b := at.Must(at.Plain(store).Open(t.Context(), archive.Ref{ID: "b"}))

	result := at.Must(b.Validate(t.Context(), true))
	if !result.Valid || result.RecordsChecked || !strings.Contains(strings.Join(result.Notes, ""), "record counts were not checked") {
		t.Errorf("the result is %+v", result)
	}
	at.FlipBit(t, store, "b/"+segment.Key, 2000)
	at.WantEqual(t, "damage", damageKinds(at.Must(b.Validate(t.Context(), true))), map[string]manifest.DamageKind{segment.Key: manifest.WrongChecksum})
}

func TestAFailureOfStorageIsNotCalledDamage(t *testing.T) {
	t.Parallel()
	throttled := at.Refusing(memory.New(), storage.ErrThrottled, func(request, _ string) bool { return request == "open" })
	b := at.WriteBackup(t, at.Plain(throttled), "b", archive.WriteOptions{}, at.Messages(3))
	_, err := b.Validate(t.Context(), true)
	at.WantError(t, err, storage.ErrThrottled)
}

func TestDefinitionsTakeTheNextFreeNameAndKeepToTheirSize(t *testing.T) {
	t.Parallel()
	a := at.Plain(memory.New())
	first := at.Must(a.NewDraft("b", archive.WriteOptions{}).PutDefinitions(t.Context(), []byte("{}")))
	b := at.WriteBackup(t, a, "b", archive.WriteOptions{}, nil)
	at.WantEqual(t, "keys", []string{first.Key, b.Manifest.Definitions.Key}, []string{"definitions/definitions.json.zst", "definitions/definitions-2.json.zst"})

	b.Manifest.Definitions.UncompressedBytes--
	_, err := b.Definitions(t.Context())
	at.WantError(t, err, archive.ErrDamaged, "stated size")
	b.Manifest.Definitions = nil
	_, err = b.Definitions(t.Context())
	at.WantError(t, err, archive.ErrNoDefinitions)
}
