package main

import (
	"cmp"
	"os"
	"reflect"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/config/jobfile"
)

func addConfigFlag(cmd *cobra.Command, path *string, usage string) {
	cmd.Flags().StringVarP(path, "config", "c", "", usage)
	cobra.CheckErr(cmd.MarkFlagFilename("config", "yaml", "yml"))
}

// jobFlags are the flags that backup and restore share.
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

func (j *jobFlags) readJob(c *console, mode config.Mode) (*jobfile.File, error) {
	return c.readJobFile(j.configPath, jobfile.Options{
		Mode:   mode,
		Unused: keysSetByFlags(map[string]string{"backup_id": j.backupID}),
		Prepare: func(job *config.Job) error {
			job.BackupID = cmp.Or(j.backupID, job.BackupID)
			return job.Validate()
		},
	})
}

// readJobFile reads --config, and warns of the settings that have no effect.
func (c *console) readJobFile(path string, options jobfile.Options) (*jobfile.File, error) {
	if path == "" {
		return nil, usagef("--config is missing. Pass the path of the job's YAML file")
	}
	return c.readFileOfFlag("--config", path, options)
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

	options.LookupEnv, options.Now = os.LookupEnv, time.Now()
	file, err := jobfile.Read(path, input, options)
	if err != nil {
		return nil, &usageError{err}
	}
	for _, warning := range file.Warnings() {
		c.log().Warn(warning.Error())
	}
	return file, nil
}

// keysExcept lists a job's top-level keys, except the given keys.
func keysExcept(used ...string) []string {
	return slices.DeleteFunc(config.Keys(reflect.TypeFor[config.Job]()), func(key string) bool { return slices.Contains(used, key) })
}

// keysSetByFlags lists the keys whose flags were given.
func keysSetByFlags(flagByKey map[string]string) []string {
	var keys []string
	for key, flag := range flagByKey {
		if flag != "" {
			keys = append(keys, key)
		}
	}
	return keys
}

// addLineNumbers adds the file and line to each of the engine's errors in a setting.
func addLineNumbers(file *jobfile.File, err error) error {
	return reword(err, func(field *config.FieldError) string { return file.Locate(field).Error() })
}
