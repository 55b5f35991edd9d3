package backup_test

import (
	"encoding/base64"
	"errors"
	"net/http"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

func TestContinuousBackupEndsWhenItsTokenExpires(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.makeContinuous()
	f.pace.LookEvery = 50 * time.Millisecond
	f.Declare(t, "events", testbed.Stream, nil)
	f.Fill(t, "events", 5)
	// The shared broker takes no token, so the proxy logs in for as long as this one is to last.
	front := proxy.NewManagement(t, f.Broker.ManagementPort)
	front.SetRule(func(_ int, request *http.Request) proxy.Fault {
		request.SetBasicAuth(testbed.Username, testbed.Password)
		return proxy.Pass
	})
	source := f.job.Source
	source.ManagementURL, source.ManagementUsername, source.ManagementPassword = front.URL(), "", ""
	source.ManagementToken = config.Secret("header." + base64.RawURLEncoding.EncodeToString([]byte(`{"exp":1}`)) + ".signature")

	ended := make(chan error, 1)
	go func() {
		_, err := f.try(t.Context())
		ended <- err
	}()
	f.awaitRunning(t, 5)
	front.SetRule(nil)
	select {
	case err := <-ended:
		if !errors.Is(err, management.ErrTokenExpired) {
			t.Errorf("the job ended with %v", err)
		}
	case <-time.After(testbed.Patience):
		t.Fatalf("the job goes on:\n%s", f.log.String())
	}
	f.awaitRunning(t, 5)
}
