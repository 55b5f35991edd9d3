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

	"github.com/hashicorp/terraform-plugin-go/tfprotov6/tf6server"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/provider"
)

// address is the provider's source address; a release sets it with the linker.
var address = "terraform.local/local/rabbitmqbackup"

func main() {
	engine.ConserveMemory()
	debug := flag.Bool("debug", false, "wait for Terraform to attach, for use with a debugger")
	flag.Parse()

	// Logging to a Terraform that has died must not kill a job that holds messages.
	signal.Ignore(syscall.SIGPIPE)
	p := provider.New()
	go exitWhenAbandoned(p)

	var options []tf6server.ServeOpt
	if *debug {
		options = append(options, tf6server.WithManagedDebug())
	}
	err := tf6server.Serve(address, p.Server, options...)
	p.Stop()
	if err != nil {
		log.Fatal(err)
	}
}

// exitWhenAbandoned stops the running jobs safely and exits, when Terraform has
// died or a stop signal arrives. The plugin server alone would never exit.
func exitWhenAbandoned(p *provider.Provider) {
	signals := []os.Signal{syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // nohup ignores SIGHUP.
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, abandon := signal.NotifyContext(context.Background(), signals...)
	go func() {
		waitForParent()
		abandon()
	}()
	<-ctx.Done()
	p.Stop()
	os.Exit(1)
}
