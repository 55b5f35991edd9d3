package backends_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

func rulesOf(t *testing.T, settings config.Storage) (storage.Rules, error) {
	t.Helper()
	reader, ok := open(t, settings).(storage.RuleReader)
	if !ok {
		t.Fatalf("%s reads no rules", settings.Backend)
	}
	return reader.Rules(t.Context())
}

var listedSegment = storage.Object{Key: "monday/segment.zst", Modified: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)}

func TestANewBucketHasNoRules(t *testing.T) {
	t.Parallel()
	for _, settings := range []config.Storage{newBucket(t, config.BackendS3), newBucket(t, config.BackendGCS), newBucket(t, config.BackendAzure)} {
		if rules, err := rulesOf(t, settings); err != nil || rules.Locks || rules.Expires != nil && rules.Expires(listedSegment) {
			t.Errorf("%s has the rules %+v, %v", settings.Backend, rules, err)
		}
	}
}

func TestGCSShowsTheLifecycleRulesThatDeleteAnObject(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		action, condition string
		expires           bool
	}{
		{"Delete", `"age":30`, true},
		{"Delete", `"age":30,"isLive":true,"matchesStorageClass":["COLDLINE"]`, true},
		{"Delete", `"matchesPrefix":["other/","site/mon"],"matchesSuffix":[".zst"]`, true},
		{"Delete", `"createdBefore":"2027-01-02"`, true},
		{"Delete", `"createdBefore":"2026-12-31"`, false},
		{"Delete", `"matchesPrefix":["monday/"]`, false},
		{"Delete", `"matchesSuffix":[".log"]`, false},
		{"Delete", `"age":30,"isLive":false`, false},
		{"Delete", `"numNewerVersions":1`, false},
		{"Delete", `"daysSinceNoncurrentTime":7`, false},
		{"Delete", `"daysSinceCustomTime":7`, false},
		{"SetStorageClass", `"age":30`, false},
	} {
		settings := gcsSettings(serve(t, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(w, `{"lifecycle":{"rule":[{"action":{"type":%q},"condition":{%s}}]}}`, c.action, c.condition)
		}), "bucket")
		settings.Prefix = "site"
		if rules, err := rulesOf(t, settings); err != nil || rules.Expires(listedSegment) != c.expires {
			t.Errorf("%s if %s: want expiry = %t, got the error %v", c.action, c.condition, c.expires, err)
		}
	}
}

func TestAzureShowsTheLocksOfAWholeContainer(t *testing.T) {
	t.Parallel()
	for _, header := range []string{"X-Ms-Has-Immutability-Policy", "X-Ms-Has-Legal-Hold"} {
		endpoint := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set(header, "true") })
		if rules, err := rulesOf(t, azureSettings(endpoint, "container")); err != nil || !rules.Locks {
			t.Errorf("%s gave %+v, %v", header, rules, err)
		}
	}
}

func TestRulesThatMayNotBeReadNameThePermission(t *testing.T) {
	t.Parallel()
	endpoint := serve(t, func(w http.ResponseWriter, r *http.Request) {
		refuse(w, r, http.StatusForbidden, "AuthorizationFailure", "no")
	})
	for remedy, settings := range map[string]config.Storage{
		"storage.buckets.get": gcsSettings(endpoint, "bucket"), "account SAS": azureSettings(endpoint, "container"),
	} {
		_, err := rulesOf(t, settings)
		storagetest.WantClass(t, err, storage.ErrDenied)
		wantMessage(t, err, remedy)
	}
}
