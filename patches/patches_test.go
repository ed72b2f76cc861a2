// Package patches holds no code. Its tests keep the patch files add-only and in step with the README.
package patches

import (
	"crypto/sha1" //nolint:gosec // Git names blobs by SHA-1.
	"fmt"
	"go/format"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	reference = "unlock-5bf52d54e205.patch"
	noBlob    = "0000000000000000000000000000000000000000"
)

// file is one file's part of a patch.
type file struct {
	path, oldBlob, newBlob string
	hunks                  []string // the added text
}

var (
	fileHeader = regexp.MustCompile(`^diff --git a/(\S+) b/\S+\n(?:new file mode 100644\n)?index ([0-9a-f]{40})\.\.([0-9a-f]{40})(?: 100644)?\n--- \S+\n\+\+\+ \S+\n`)
	hunk       = regexp.MustCompile(`^@@ -(\d+),0 \+(\d+),(\d+) @@\n((?:\+.*\n)+)`)
	plus       = regexp.MustCompile(`(?m)^\+`)
)

// parse accepts only file headers, bare hunk headers whose numbers add up, and added lines.
func parse(text string) (files []file, err error) {
	for text != "" {
		header := fileHeader.FindStringSubmatch(text)
		if header == nil {
			line, _, _ := strings.Cut(text, "\n")
			return nil, fmt.Errorf("unexpected line %q", line)
		}
		text = text[len(header[0]):]
		f := file{path: header[1], oldBlob: header[2], newBlob: header[3]}
		added := 0
		for h := hunk.FindStringSubmatch(text); h != nil; h = hunk.FindStringSubmatch(text) {
			after, _ := strconv.Atoi(h[1])
			lines := strings.Count(h[4], "\n")
			if h[2] != strconv.Itoa(after+added+1) || h[3] != strconv.Itoa(lines) {
				return nil, fmt.Errorf("%s: the numbers of the hunk after line %d do not add up", f.path, after)
			}
			f.hunks = append(f.hunks, plus.ReplaceAllString(h[4], ""))
			added, text = added+lines, text[len(h[0]):]
		}
		files = append(files, f)
	}
	return files, nil
}

func variants(t *testing.T) map[string][]file {
	t.Helper()
	names, err := filepath.Glob("*.patch")
	require.NoError(t, err)
	require.ElementsMatch(t, []string{reference, "unlock-release-8.5.patch", "unlock-master.patch"}, names)
	all := map[string][]file{}
	for _, name := range names {
		text, err := os.ReadFile(name)
		require.NoError(t, err)
		all[name], err = parse(string(text))
		require.NoError(t, err, name)
		require.NotEmpty(t, all[name], name)
	}
	return all
}

func TestParseRefusesAnythingButAddedLines(t *testing.T) {
	header := "diff --git a/x.go b/x.go\nindex " + noBlob + ".." + noBlob + " 100644\n--- a/x.go\n+++ b/x.go\n"
	_, err := parse(header + "@@ -3,0 +4,1 @@\n+ours\n")
	require.NoError(t, err)
	for name, body := range map[string]string{
		"context":       "@@ -3,0 +4,1 @@\n+ours\n theirs\n",
		"removal":       "@@ -3,1 +3,1 @@\n-theirs\n+ours\n",
		"function text": "@@ -3,0 +4,1 @@ func theirs() {\n+ours\n",
		"wrong count":   "@@ -3,0 +4,2 @@\n+ours\n",
		"wrong offset":  "@@ -3,0 +9,1 @@\n+ours\n",
	} {
		_, err := parse(header + body)
		require.Error(t, err, name)
	}
}

func TestVariantsDifferOnlyInOffsets(t *testing.T) {
	all := variants(t)
	for name, files := range all {
		require.Len(t, files, len(all[reference]), name)
		for i, f := range files {
			require.Equal(t, all[reference][i].path, f.path, name)
			require.Equal(t, all[reference][i].hunks, f.hunks, "%s: %s", name, f.path)
		}
	}
}

func TestNewFilesAreFormattedGoWithTheirStatedHash(t *testing.T) {
	for name, files := range variants(t) {
		for _, f := range files {
			require.Equal(t, ".go", filepath.Ext(f.path), name)
			if f.oldBlob != noBlob {
				continue
			}
			require.Len(t, f.hunks, 1, f.path)
			text := f.hunks[0]
			formatted, err := format.Source([]byte(text))
			require.NoError(t, err, f.path)
			require.Equal(t, text, string(formatted), f.path)
			blob := sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(text), text)) //nolint:gosec // As above.
			require.Equal(t, f.newBlob, fmt.Sprintf("%x", blob), "%s: %s", name, f.path)
		}
	}
}

func TestReadmeListsTheExpectedBlobs(t *testing.T) {
	readme, err := os.ReadFile("README.md")
	require.NoError(t, err)
	for name, files := range variants(t) {
		var paths []string
		for _, f := range files {
			if f.oldBlob != noBlob {
				paths = append(paths, f.path)
				require.Contains(t, string(readme), fmt.Sprintf("| `%s` | `%s` | `%s` |", name, f.path, f.oldBlob))
			}
		}
		// The check compares hashes line by line, so it must name the files in the patch's order.
		require.Contains(t, string(readme), "git hash-object "+strings.Join(paths, " ")+" |", name)
	}
}
