// Command terraform-provider-rabbitmqbackup serves the provider to Terraform
// and OpenTofu.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"

	framework "github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"

	"terraform-provider-rabbitmqbackup/provider"
)

// address is the provider's source address; a release sets it with the linker.
var address = "terraform.local/local/rabbitmqbackup"

func main() {
	debug := flag.Bool("debug", false, "wait for Terraform to attach, for use with a debugger")
	flag.Parse()

	// Logging to a Terraform that has died must not kill a job that holds messages.
	signal.Ignore(syscall.SIGPIPE)
	p := provider.New()
	go exitWhenAbandoned(p)

	err := providerserver.Serve(context.Background(), func() framework.Provider { return p },
		providerserver.ServeOpts{Address: address, Debug: *debug})
	p.Stop()
	if err != nil {
		log.Fatal(err)
	}
}

// exitWhenAbandoned stops the running jobs safely and exits, once Terraform has
// died or the system asks. The plugin server would serve nobody for ever.
func exitWhenAbandoned(p *provider.Provider) {
	ctx, abandon := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		waitForParent()
		abandon()
	}()
	<-ctx.Done()
	p.Stop()
	os.Exit(1)
}
