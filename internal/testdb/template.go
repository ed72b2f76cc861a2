package testdb

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/shardmerge/dm/internal/proc"
)

// copyTemplate fills dir with a data directory for the server program. Initialising one takes far
// longer than copying it, so the first is kept in the user's cache, per program and settings.
func copyTemplate(dir, program string, settings []string, initialise func(scratch, data string) error) error {
	info, err := os.Stat(program)
	if err != nil {
		return err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = os.TempDir()
	}
	key := sha256.Sum256(fmt.Append(nil, program, info.Size(), info.ModTime().Unix(), settings))
	template := filepath.Join(cache, "shardmerge-testdb", fmt.Sprintf("%s-%x", filepath.Base(program), key[:8]))
	if err := ensureTemplate(template, initialise); err != nil {
		return fmt.Errorf("initialise a data directory for %s: %w", program, err)
	}
	return os.CopyFS(dir, os.DirFS(template))
}

func ensureTemplate(template string, initialise func(scratch, data string) error) error {
	if err := os.MkdirAll(filepath.Dir(template), 0o700); err != nil {
		return err
	}
	// Test binaries run side by side; one initialises while the others wait.
	lock, err := os.Create(template + ".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	if _, err := os.Stat(template); err == nil {
		return nil
	}

	scratch, err := proc.TempDir("init")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	partial := template + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return err
	}
	if err := initialise(scratch, partial); err != nil {
		return err
	}
	return os.Rename(partial, template)
}
