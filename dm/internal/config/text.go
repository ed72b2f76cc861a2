package config

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

// The limits on a configuration file.
const (
	// MaxFileSize counts bytes.
	MaxFileSize = 1 << 20
	// MaxDepth counts the levels of YAML nesting. A task file needs six.
	MaxDepth = 32
	// MaxValues counts the keys and values of a YAML file once its aliases are expanded.
	MaxValues = 200_000
	// MaxExpandedSize counts the bytes of those keys and values.
	MaxExpandedSize = 4 << 20

	maxTOMLMarks = 2000
)

// cleanText checks a file's size and encoding, and removes its byte order mark.
func cleanText(what, text string) (string, error) {
	const saveAsUTF8 = "Save the file as UTF-8."
	switch {
	case len(text) > MaxFileSize:
		return "", dmerr.BadConfig.New("%s is larger than the limit of 1 MiB", what).
			Fix("Check that this is the right file. Replace long lists of names with patterns such as \"db_*\".")
	case strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff"):
		return "", dmerr.BadConfig.New("%s is in UTF-16", what).Fix(saveAsUTF8)
	case strings.Contains(text, "\x00"):
		return "", dmerr.BadConfig.New("%s has zero bytes, so it is in UTF-16 or is not text", what).Fix(saveAsUTF8)
	}
	for i, line := range strings.Split(text, "\n") {
		if !utf8.ValidString(line) {
			return "", dmerr.BadConfig.New("%s, line %d: the text is not UTF-8", what, i+1).Fix(saveAsUTF8)
		}
	}
	return strings.TrimPrefix(text, "\ufeff"), nil
}

// keysOf returns a struct's fields by their key in a format, "yaml" or "toml".
func keysOf(t reflect.Type, format string) map[string]reflect.StructField {
	keys := map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(field.Tag.Get(format), ","); key != "" && key != "-" {
			keys[key] = field
		}
	}
	return keys
}

// suggest returns the remedy for a name that is not among the known ones.
func suggest[V any](name string, known map[string]V) string {
	names := slices.Sorted(maps.Keys(known))
	if len(names) == 0 {
		return "Remove it."
	}
	name = strings.ToLower(name[:min(len(name), 64)])
	nearest := slices.MinFunc(names, func(a, b string) int { return distance(name, a) - distance(name, b) })
	if distance(name, nearest) <= max(2, len(name)/3) {
		return fmt.Sprintf("Did you mean %q?", nearest)
	}
	return fmt.Sprintf("Remove it or check its indentation. The nearest known name is %q; see docs/configuration.md.", nearest)
}

// distance counts the single-byte edits that turn a into b.
func distance(a, b string) int {
	costs := make([]int, len(b)+1)
	for j := range costs {
		costs[j] = j
	}
	for i := range len(a) {
		diagonal := costs[0]
		costs[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, costs[j+1] = costs[j+1], min(diagonal, costs[j]+1, costs[j+1]+1)
		}
	}
	return costs[len(b)]
}
