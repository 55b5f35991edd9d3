package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// addFilterFlags adds the flags that choose messages, which fill in filter.
func addFilterFlags(cmd *cobra.Command, filter *config.MessageFilter) {
	flags := cmd.Flags()
	flags.StringArrayVar(&filter.RoutingKeys, "routing-key", nil, "only messages whose routing key matches this `GLOB` (repeatable: any of them)")
	flags.StringArrayVar(&filter.MessageIDs, "message-id", nil, "only messages with this `ID` (repeatable: any of them)")
	flags.Func("header", "only messages with a header that matches this `NAME=GLOB` (repeatable: all of them)", func(text string) error {
		name, pattern, _ := strings.Cut(text, "=")
		// An unset shell variable leaves an empty name or pattern.
		if name == "" || pattern == "" {
			return errors.New("write NAME=GLOB, such as customer_id=4711, or 'NAME=*' for any value")
		}
		if _, repeated := filter.Headers[name]; repeated {
			return errors.New("this header is given twice, and a message must match every --header. Run the command once for each value")
		}
		if filter.Headers == nil {
			filter.Headers = map[string]string{}
		}
		filter.Headers[name] = pattern
		return nil
	})
}
