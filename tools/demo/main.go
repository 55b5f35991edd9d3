// Command demo backs up one real broker with Terraform, restores it into another, and compares the two.
package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

var (
	//go:embed backup.tf
	backupConfig string
	//go:embed restore.tf
	restoreConfig string
)

func main() {
	testbed.Run("demo", func(ctx context.Context, dir string) error { return run(ctx, dir, os.Stdout) })
}

type demo struct {
	out            io.Writer
	dir            string
	source, target *testbed.Node
	workspace      *testbed.Workspace
}

func run(ctx context.Context, dir string, out io.Writer) error {
	d := &demo{out: out, dir: dir}
	defer d.stopBrokers()
	steps := []struct {
		title string
		do    func(context.Context) error
	}{
		{"Start two brokers", d.startBrokers},
		{"Fill the source", d.fill},
		{"Install the provider into a private mirror", d.install},
		{"Back up the source", d.backUp},
		{"Plan the restore, which is its dry run", d.plan},
		{"Apply that plan", d.restore},
		{"Read both brokers and compare every message", d.compare},
	}
	for i, step := range steps {
		fmt.Fprintf(out, "\n==> %d/%d  %s\n\n", i+1, len(steps), step.title)
		if err := step.do(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) startBrokers(ctx context.Context) (err error) {
	for _, node := range []**testbed.Node{&d.source, &d.target} {
		if *node, err = testbed.StartBroker(ctx, testbed.Options{}); err != nil {
			return err
		}
		fmt.Fprintf(d.out, "RabbitMQ %s is up on %s\n", (*node).Version, testbed.Addr((*node).AMQPPort))
	}
	return nil
}

func (d *demo) stopBrokers() {
	for _, node := range []*testbed.Node{d.source, d.target} {
		if node != nil {
			if err := node.Close(); err != nil {
				fmt.Fprintln(d.out, err)
			}
		}
	}
}

func (d *demo) install(ctx context.Context) (err error) {
	if d.workspace, err = testbed.OpenWorkspace(ctx, testbed.Terraform, d.dir); err != nil {
		return err
	}
	fmt.Fprintf(d.out, "Terraform %s has installed %s\n", testbed.Terraform.Version, testbed.ProviderAddress)
	brokers, err := json.Marshal(testbed.Settings{"source_broker": d.source.Settings(), "target_broker": d.target.Settings()})
	if err != nil {
		return err
	}
	return d.workspace.Write("terraform.tfvars.json", string(brokers))
}

func (d *demo) backUp(ctx context.Context) error {
	if err := d.addFile("backup.tf", backupConfig); err != nil {
		return err
	}
	return d.terraform(ctx, "apply", "-auto-approve")
}

func (d *demo) plan(ctx context.Context) error {
	if err := d.addFile("restore.tf", restoreConfig); err != nil {
		return err
	}
	return d.terraform(ctx, "plan", "-out=restore.tfplan")
}

func (d *demo) restore(ctx context.Context) error { return d.terraform(ctx, "apply", "restore.tfplan") }

func (d *demo) addFile(name, text string) error {
	fmt.Fprintf(d.out, "$ cat %s\n%s\n", name, text)
	return d.workspace.Write(name, text)
}

func (d *demo) terraform(ctx context.Context, args ...string) error {
	fmt.Fprintln(d.out, "$ terraform", strings.Join(args, " "))
	cmd := d.workspace.Command(ctx, args...)
	cmd.Env = append(cmd.Env, "TF_CLI_ARGS=-no-color")
	cmd.Stdout, cmd.Stderr = d.out, d.out
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("terraform %s: %w", args[0], err)
	}
	return nil
}
