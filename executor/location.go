package main

import (
	"errors"
	"os"
	"regexp"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// urlScheme matches the start of a URL, but not a Windows drive. Errors never
// quote a value that it matches, because a URL may hold a secret.
var urlScheme = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]+:`)

// parseLocation is [config.ParseStorageURL] that does not take a mistyped URL for a directory.
func parseLocation(location string) (config.Storage, error) {
	settings, err := config.ParseStorageURL(location)
	if err == nil && urlScheme.MatchString(settings.Path) {
		if _, err := os.Stat(settings.Path); err != nil {
			return config.Storage{}, errors.New("there is no directory of that name, and a URL needs :// after its scheme. Write it like s3://bucket/prefix")
		}
	}
	return settings, err
}
