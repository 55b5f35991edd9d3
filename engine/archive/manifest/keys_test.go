package manifest_test

import (
	"net/url"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

func TestQueueKeysAreStable(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{
		"orders.eu-1_a": "orders.eu-1_a",
		"a/b c":         "a%2fb%20c",
		"%2f":           "%252f",
		".":             "%2e",
		"..":            "%2e%2e",
		"orders.":       "orders%2e",
		"nul":           "%6eul",
		"com1.log":      "%63om1.log",
		"console":       "console",
		"é~":            "%c3%a9%7e",
		"":              "~e3b0c44298fc1c14",
		"A":             "A~559aead08264d579",
	} {
		at.WantEqual(t, name, manifest.QueueKey("/", name), "%2f/"+want)
	}
}

func TestEveryNameGetsASafeKeyOfItsOwn(t *testing.T) {
	t.Parallel()
	portable := regexp.MustCompile(`^[\w%~-]([\w%~.-]{0,126}[\w%~-])?$`)
	parts := rapid.SampledFrom([]string{"a", "A", ".", "/", "%", "%2f", "~", " ", "con", "CON", "é", "É", "\x00", strings.Repeat("界", 40)})
	names := rapid.OneOf(rapid.StringN(0, 255, 255), rapid.Map(rapid.SliceOfN(parts, 0, 3), func(p []string) string { return strings.Join(p, "") }))
	rapid.Check(t, func(t *rapid.T) {
		owners := map[string]string{}
		for _, name := range rapid.SliceOfNDistinct(names, 20, 60, rapid.ID).Draw(t, "names") {
			key := manifest.EscapeName(name)
			if other, taken := owners[strings.ToLower(key)]; taken {
				t.Fatalf("%q and %q share %q", name, other, key)
			}
			owners[strings.ToLower(key)] = name
			if !portable.MatchString(key) || manifest.WindowsDevice.MatchString(key) || storage.CheckKey(key) != nil {
				t.Fatalf("%q has the unsafe key %q", name, key)
			}
			readable, _, _ := strings.Cut(key, "~")
			if start, err := url.PathUnescape(readable); err != nil || !strings.HasPrefix(name, start) {
				t.Fatalf("%q does not decode to the start of %q", key, name)
			}
		}
	})
}
