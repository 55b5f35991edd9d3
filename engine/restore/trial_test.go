package restore_test

import (
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/restore/trial"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// The user may write nowhere, so the answer is yes only where the broker was not asked.
func TestUntestedReleaseGetsNoTrialMessageForAnApplicationsExchange(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.connectAs(s.target.User(t, testbed.Permissions{Configure: "^$", Read: ".*", Write: "^$"}))
	client, err := amqp091.NewClient(*s.job.Target)
	must(t, err)
	defer client.Close()
	conn, err := client.Dial(t.Context(), s.target.Name)
	must(t, err)
	defer conn.Close()

	for release, assumed := range map[string]bool{"3.9.29": true, "3.10.0": false, "4.3.5": false, "4.4.0": true} {
		conn.Version, err = broker.ParseVersion(release)
		must(t, err)
		for exchange, wanted := range map[string]bool{"amq.fanout": assumed, "": false} {
			allowed, err := trial.MayWrite(t.Context(), conn, exchange)
			must(t, err)
			want(t, "on "+release+", writing to exchange '"+exchange+"'", allowed, wanted)
		}
	}
}
