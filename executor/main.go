// Command rabbitmq-backup backs up a live RabbitMQ and restores it. It reads
// flags and files, calls the engine, and shows what comes back.
package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/config"
)

const programName = "rabbitmq-backup"

func main() {
	engine.ConserveMemory()
	os.Exit(run(os.Args[1:]))
}

func run(args []string) int {
	c := newConsole(os.Stdout, os.Stderr)
	root := newRootCommand(c)
	root.SetArgs(args)

	parsed := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		parsed = true
		return checkNoneEmpty(cmd.Flags())
	}
	cmd, err := root.ExecuteC()
	if err != nil && !parsed {
		// Cobra indents its suggestions with tabs, which would be shown escaped.
		err = usagef("%s\nSee '%s --help'", strings.ReplaceAll(err.Error(), "\n\t", "\n  "), cmd.CommandPath())
	}
	if err != nil {
		c.reportError(err)
	}
	return exitCode(err)
}

func suggestFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok || unknown.GetSpecifiedShortnames() != "" {
		return err
	}
	var names []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	if nearest, ok := config.Nearest(unknown.GetSpecifiedName(), names); ok {
		return fmt.Errorf("%w; %s", err, "did you mean --"+nearest+"?")
	}
	return err
}

// onlyFlags does not repeat a stray argument, which may be a URL with a secret in it.
func onlyFlags(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes only flags. Put the name of a flag before each value", cmd.Name())
	}
	return nil
}

// checkNoneEmpty refuses the empty value that an unset shell variable leaves. Treated
// as an absent flag, it would skip a check, or choose the file's backup or storage instead.
func checkNoneEmpty(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		list, repeatable := flag.Value.(pflag.SliceValue)
		if repeatable && slices.Contains(list.GetSlice(), "") || flag.Value.Type() == "string" && flag.Value.String() == "" {
			err = usagef("--%s is empty. Give it a value, or remove the flag", flag.Name)
		}
	})
	return err
}

func newRootCommand(c *console) *cobra.Command {
	root := &cobra.Command{
		Use:   programName,
		Short: "Back up a live RabbitMQ, and restore it",
		Long: `Back up a live RabbitMQ without taking anything from it, and restore it exactly.

Results go to stdout; progress and logs go to stderr.
Exit codes: 0 done, 1 failed, 2 bad usage or configuration, 3 partial backup, 130 interrupted.`,
		Example: `  rabbitmq-backup backup --config backup.yaml
  rabbitmq-backup list --path s3://backups/prod
  rabbitmq-backup restore --config restore.yaml --dry-run`,
		Version:       engine.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(suggestFlag)
	root.SetVersionTemplate("{{.Name}} {{.Version}}\n")
	root.PersistentFlags().BoolVarP(&c.verbose, "verbose", "v", false, "log each step, and list in full what a restore does")
	root.PersistentFlags().Var(&c.logFormat, "log-format", "how logs are written")
	completeWith(root, "log-format", formatText, formatJSON)
	root.AddCommand(
		newBackupCommand(c),
		newRestoreCommand(c),
		newListCommand(c),
		newDescribeCommand(c),
		newDiffCommand(c),
		newStatusCommand(c),
		newValidateCommand(c),
		newExportCommand(c),
		newCopyCommand(c),
		newPruneCommand(c),
		newJournalRemoveCommand(c),
		newDefinitionsExportCommand(c),
		newDefinitionsImportCommand(c),
		newServeCommand(c),
	)
	return root
}
