package catalog

import (
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
