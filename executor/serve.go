package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"terraform-provider-rabbitmqbackup/engine/remote"
)

func newServeCommand(c *console) *cobra.Command {
	return &cobra.Command{
		Use:    "serve",
		Short:  "Answer one call from the Terraform provider, over stdin and stdout",
		Hidden: true,
		Args:   onlyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return c.interruptible(cmd.Context(), "the call to end safely", func(ctx context.Context) error {
				return remote.Serve(ctx, os.Stdin, c.stdout)
			})
		},
	}
}
