package main

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/config/jobfile"
)

func addConfigFlag(cmd *cobra.Command, path *string, usage string) {
	cmd.Flags().StringVarP(path, "config", "c", "", usage)
	cobra.CheckErr(cmd.MarkFlagFilename("config", "yaml", "yml"))
}

// jobFlags are the flags of the commands that run on a backup job's file.
type jobFlags struct {
	configPath, backupID string
	dryRun               bool
	format               *format
}

func (j *jobFlags) addTo(cmd *cobra.Command, backupIDUsage, dryRunUsage string) {
	addConfigFlag(cmd, &j.configPath, "the job's YAML `FILE`")
	cmd.Flags().StringVarP(&j.backupID, "backup-id", "b", "", backupIDUsage)
	cmd.Flags().BoolVar(&j.dryRun, "dry-run", false, dryRunUsage)
	j.format = addFormatFlag(cmd)
}

func (j *jobFlags) readJob(c *console) (*jobfile.File, error) {
	options := jobfile.Options{Mode: config.ModeBackup, Variables: variablesOf("source"), Prepare: func(job *config.Job) error { return job.Validate() }}
	if j.backupID != "" {
		options.Flags = map[string]string{"backup_id": "--backup-id"}
		options.Override = func(job *config.Job) { job.BackupID = j.backupID }
	}
	return c.readJobFile(j.configPath, options)
}

// variablesOf lists the sections whose variables a job with that broker reads.
func variablesOf(broker string) []string {
	return []string{broker, "storage", "encryption", "offset_storage"}
}

// readJobFile reads --config, and warns of the settings that have no effect.
func (c *console) readJobFile(path string, options jobfile.Options) (*jobfile.File, error) {
	if path == "" {
		return nil, usagef("--config is missing. Pass the path of the job's YAML file")
	}
	return c.readFileOfFlag("--config", path, options)
}

// readBrokerSettings reads --config if there is one, and otherwise only the variables of the first of their sections.
func (c *console) readBrokerSettings(path string, options jobfile.Options) (*jobfile.File, error) {
	if path != "" {
		return c.readJobFile(path, options)
	}
	broker := options.Variables[0]
	if variable := config.Variable(broker + ".amqp_url"); os.Getenv(variable) == "" {
		return nil, usagef("no broker is named. Pass a job's file with --config, or set %s and %s", variable, config.Variable(broker+".management_url"))
	}
	options.Variables = []string{broker}
	c.wording = wordingWithoutFile(nil, options.Variables)
	return c.readSettings(options, jobfile.WithoutFile)
}

func (c *console) readFileOfFlag(flag, path string, options jobfile.Options) (*jobfile.File, error) {
	input, err := os.Open(path)
	if err != nil && urlScheme.MatchString(path) {
		return nil, usagef("%s was given a URL. Pass the path of a YAML file", flag)
	}
	if err != nil {
		return nil, usagef("could not open the %s file: %w", flag, err)
	}
	defer input.Close()

	return c.readSettings(options, func(options jobfile.Options) (*jobfile.File, error) { return jobfile.Read(path, input, options) })
}

// readSettings gives read the environment, and logs the settings and variables that have no effect.
func (c *console) readSettings(options jobfile.Options, read func(jobfile.Options) (*jobfile.File, error)) (*jobfile.File, error) {
	options.LookupEnv, options.Now = os.LookupEnv, time.Now()
	file, err := read(options)
	log := c.log()
	if len(options.Variables) > 0 {
		// A misspelt variable may be the cause of err.
		for _, line := range file.UnknownVariables(os.Environ()) {
			log.Warn(line)
		}
	}
	if err != nil {
		return nil, &usageError{err}
	}
	if len(file.Overruled) > 0 {
		log.Info("these variables are not used, because the flags or the file say otherwise: " + strings.Join(file.Overruled, ", "))
	}
	for _, warning := range file.Warnings() {
		log.Warn(warning.Error())
	}
	return file, nil
}

// keysExcept lists a job's top-level keys, except the given keys.
func keysExcept(used ...string) []string {
	return slices.DeleteFunc(config.Keys(reflect.TypeFor[config.Job]()), func(key string) bool { return slices.Contains(used, key) })
}

// addLineNumbers adds the file and line to each of the engine's errors in a setting.
func addLineNumbers(file *jobfile.File, err error) error {
	return reword(err, func(field *config.FieldError) string { return file.Locate(field).Error() })
}
