package archive

import (
	"context"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

func damageKinds(v *Validation) map[string]DamageKind {
	kinds := map[string]DamageKind{}
	for _, damage := range v.Damage {
		kinds[damage.Key] = damage.Kind
	}
	return kinds
}

func TestValidateReportsAllDamageInOnePass(t *testing.T) {
	t.Parallel()
	store := memory.New()
	m := writeBackup(t, plainArchive(store), "b", WriteOptions{MaxBytes: 1}, messages(7)).Manifest
	key := func(i int) string { return m.Queues[0].Segments[i].Key }
	noError(t, store.Delete(t.Context(), "b/"+key(0)))
	putKey(t, store, "b/"+key(1), []byte("cut"))
	flipBit(t, store, "b/"+key(3), 100)
	flipBit(t, store, "b/"+m.Definitions.Key, 0)
	rewriteManifest(t, store, "b", func(m *Manifest) { m.Queues[0].Segments[4].RecordCount++ })
	tiered := hooked{Store: store, describe: func(o *storage.Object) { o.Archived = o.Key == "b/"+key(2) }}
	b := must(plainArchive(tiered).Open(t.Context(), Ref{ID: "b"}))

	want := map[string]DamageKind{key(0): Missing, key(1): WrongSize, key(2): Archived, "manifest.json": Inconsistent}
	wantEqual(t, "quick", damageKinds(must(b.Validate(t.Context(), false))), want)

	want[key(3)], want[m.Definitions.Key], want[key(4)] = WrongChecksum, WrongChecksum, Malformed
	deep := must(b.Validate(t.Context(), true))
	wantEqual(t, "deep", damageKinds(deep), want)
	wantEqual(t, "verdict", []any{deep.Valid, deep.RecordsChecked, deep.Records}, []any{false, true, int64(2)})
	wantError(t, b.Restorable(), ErrDamaged, "counts 7 messages")
	_, err := b.Definitions(t.Context())
	wantError(t, err, ErrDamaged, "checksum")
}

func TestDeepValidationFindsEveryFlippedBit(t *testing.T) {
	t.Parallel()
	for _, compression := range compressions {
		store := memory.New()
		b := writeBackup(t, plainArchive(store), "b", WriteOptions{Compression: compression}, messages(1), func(m *Manifest) { m.Definitions = nil })
		segment := b.Manifest.Queues[0].Segments[0]
		for bit := range int(segment.SizeBytes) * 8 {
			flipBit(t, store, "b/"+segment.Key, bit)
			wantEqual(t, "damage", damageKinds(must(b.Validate(t.Context(), true))), map[string]DamageKind{segment.Key: WrongChecksum})
			flipBit(t, store, "b/"+segment.Key, bit)
		}
	}
}

func TestChecksumsValidateWithoutTheIdentity(t *testing.T) {
	t.Parallel()
	store := memory.New()
	public, _ := newKey()
	segment := writeBackup(t, must(New(store, public)), "b", WriteOptions{}, messages(3)).Manifest.Queues[0].Segments[0]
	b := must(plainArchive(store).Open(t.Context(), Ref{ID: "b"}))

	result := must(b.Validate(t.Context(), true))
	if !result.Valid || result.RecordsChecked || !strings.Contains(strings.Join(result.Notes, ""), "record counts were not checked") {
		t.Errorf("the result is %+v", result)
	}
	flipBit(t, store, "b/"+segment.Key, 2000)
	wantEqual(t, "damage", damageKinds(must(b.Validate(t.Context(), true))), map[string]DamageKind{segment.Key: WrongChecksum})
}

func TestAFailureOfStorageIsNotCalledDamage(t *testing.T) {
	t.Parallel()
	b := writeBackup(t, plainArchive(memory.New()), "b", WriteOptions{}, messages(3))
	b.archive.store = hooked{Store: b.archive.store, before: func(context.Context, string, string) error { return storage.ErrThrottled }}
	_, err := b.Validate(t.Context(), true)
	wantError(t, err, storage.ErrThrottled)
}

func TestDefinitionsTakeTheNextFreeNameAndKeepToTheirSize(t *testing.T) {
	t.Parallel()
	a := plainArchive(memory.New())
	first := must(a.NewDraft("b", WriteOptions{}).PutDefinitions(t.Context(), []byte("{}")))
	b := writeBackup(t, a, "b", WriteOptions{}, nil)
	wantEqual(t, "keys", []string{first.Key, b.Manifest.Definitions.Key}, []string{"definitions/definitions.json.zst", "definitions/definitions-2.json.zst"})

	b.Manifest.Definitions.UncompressedBytes--
	_, err := b.Definitions(t.Context())
	wantError(t, err, ErrDamaged, "stated size")
	b.Manifest.Definitions = nil
	_, err = b.Definitions(t.Context())
	wantError(t, err, ErrNoDefinitions)
}
