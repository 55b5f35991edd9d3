package checkpoint

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
)

const stateFolder = "rabbitmq-backup"

// DefaultPath returns the path of the file called name in this tool's folder
// of the user's state directory. It creates nothing.
func DefaultPath(name string) (string, error) {
	dir, err := stateDir()
	if err != nil {
		return "", fmt.Errorf("no place for checkpoints (%w); set XDG_STATE_HOME, or configure the checkpoint's path", err)
	}
	return filepath.Join(dir, stateFolder, name), nil
}

func stateDir() (string, error) {
	if dir := os.Getenv("XDG_STATE_HOME"); dir != "" {
		return filepath.Abs(dir)
	}
	switch runtime.GOOS {
	case "windows":
		return os.UserCacheDir() // %LocalAppData%, which does not roam.
	case "darwin":
		return os.UserConfigDir() // ~/Library/Application Support.
	default:
		home, err := os.UserHomeDir()
		return filepath.Join(home, ".local", "state"), err
	}
}
