package broker_test

import (
	"fmt"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
)

func version(t *testing.T, text string) broker.Version {
	t.Helper()
	v, err := broker.ParseVersion(text)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestDeliveryLimit(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		version string
		values  []int64
		want    int64
		limited bool
	}{
		{"3.13.7", nil, 0, false},
		{"3.13.7", []int64{5, -1}, -1, true},
		{"4.2.5", nil, 20, true},
		{"4.2.5", []int64{-1}, 0, false},
		{"4.2.5", []int64{7, -1, 30}, 7, true},
		{"4.3.0-rc.1", []int64{0}, 0, true},
	} {
		if got, limited := version(t, c.version).DeliveryLimit(config.Quorum, c.values...); got != c.want || limited != c.limited {
			t.Errorf("%s with %v: got %d, %v; want %d, %v", c.version, c.values, got, limited, c.want, c.limited)
		}
	}
}

func TestAnUnreadableVersionIsRefused(t *testing.T) {
	t.Parallel()
	if _, err := broker.ParseVersion("main"); !strings.Contains(fmt.Sprint(err), `"main"`) {
		t.Errorf("got %v, want an error that quotes the version", err)
	}
}
