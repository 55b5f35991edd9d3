// Command testbed installs the programs that the tests need, and shares brokers among test runs.
//
//	testbed install          install every pinned program
//	testbed path COMMAND     print the path of a pinned program, in its newest version
//	testbed run COMMAND...   start the shared brokers, run the command, stop them
//	testbed serve            keep the shared brokers up until interrupted
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func main() { testbed.Run("testbed", dispatch) }

func dispatch(ctx context.Context, dir string) error {
	args := os.Args[1:]
	switch {
	case len(args) == 1 && args[0] == "install":
		return install(ctx)
	case len(args) == 2 && args[0] == "path":
		return printPath(ctx, args[1])
	case len(args) == 1 && args[0] == "serve":
		return withBrokers(ctx, dir, func(setting string) error {
			fmt.Println("export", setting)
			<-ctx.Done()
			return nil
		})
	case len(args) > 1 && args[0] == "run":
		return withBrokers(ctx, dir, func(setting string) error { return run(ctx, setting, args[1:]) })
	default:
		return errors.New("usage: testbed install | path COMMAND | serve | run COMMAND [ARGUMENT...]")
	}
}

func install(ctx context.Context) error {
	for _, program := range testbed.Programs() {
		if _, err := program.Find(ctx); err != nil {
			return err
		}
	}
	return nil
}

func printPath(ctx context.Context, command string) error {
	for _, program := range testbed.Programs() {
		if program.Command == command {
			path, err := program.Find(ctx)
			if err == nil {
				fmt.Println(path)
			}
			return err
		}
	}
	return fmt.Errorf("%s is not a pinned program", command)
}

// withBrokers calls use with the environment setting that leads tests to the shared brokers.
func withBrokers(ctx context.Context, dir string, use func(setting string) error) (err error) {
	state, err := os.Create(filepath.Join(dir, "brokers.json"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, testbed.StopShared(), state.Close()) }()
	if err := testbed.Share(ctx, state); err != nil {
		return err
	}
	return use(testbed.EnvState + "=" + state.Name())
}

func run(ctx context.Context, setting string, args []string) error {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env = append(os.Environ(), setting)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", args[0], err)
	}
	return nil
}
