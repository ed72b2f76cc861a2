package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// write makes all the changes, or takes back those that it has made. newFiles are all that the patch adds:
// an earlier run may have written some and ended before it told git.
func write(root string, changes []change, newFiles []string) error {
	if err := checkWritable(root, changes); err != nil {
		return undo(root, nil, err)
	}
	for i, c := range changes {
		if err := os.WriteFile(filepath.Join(root, c.path), c.after, 0o644); err != nil {
			return undo(root, changes[:i+1], err)
		}
	}
	if err := showInDiff(root, newFiles); err != nil {
		return undo(root, changes, err)
	}
	return nil
}

// checkWritable goes by the mode, because root can write to anything, such as the copy in Go's module cache.
func checkWritable(root string, changes []change) error {
	var readOnly []string
	for _, c := range changes {
		name := c.path
		if c.adds() {
			name = path.Dir(name)
		}
		if info, err := os.Stat(filepath.Join(root, name)); err == nil && info.Mode()&0o222 == 0 && !slices.Contains(readOnly, name) {
			readOnly = append(readOnly, name)
		}
	}
	if len(readOnly) > 0 {
		return fmt.Errorf("read-only: %s; make them writable, or patch a copy", strings.Join(readOnly, ", "))
	}
	return nil
}

// showInDiff has `git diff` show the new files, without staging their content. It leaves alone those that
// git knows already. An unpacked archive has no .git.
func showInDiff(root string, paths []string) error {
	if _, err := os.Stat(filepath.Join(root, ".git")); len(paths) == 0 || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	git := exec.Command("git", append([]string{"-C", root, "add", "--intent-to-add", "--force", "--"}, paths...)...)
	if output, err := git.CombinedOutput(); err != nil {
		return fmt.Errorf("git add --intent-to-add: %w: %s", err, bytes.TrimSpace(output))
	}
	return nil
}

func undo(root string, changes []change, cause error) error {
	var failures []error
	for _, c := range changes {
		name := filepath.Join(root, c.path)
		switch now, err := os.ReadFile(name); {
		case c.adds() && errors.Is(err, fs.ErrNotExist), !c.adds() && bytes.Equal(now, c.before):
			// The write that failed did no harm.
		case c.adds():
			failures = append(failures, os.Remove(name))
		default:
			failures = append(failures, os.WriteFile(name, c.before, 0o644))
		}
	}
	if err := errors.Join(failures...); err != nil {
		return fmt.Errorf("%w\nthese files could not be put back; restore them by hand:\n%w", cause, err)
	}
	return fmt.Errorf("nothing was changed: %w", cause)
}
