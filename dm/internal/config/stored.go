package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

// foreign holds the keys of a stored config that have no field, as a later release of stock DM
// writes them. They go back into etcd unchanged.
type foreign []foreignKey

type foreignKey struct {
	path  toml.Key
	value any
}

func decodeStored(what, text string, into any) (foreign, error) {
	meta, err := toml.Decode(text, into)
	if err != nil {
		return nil, dmerr.StoredState.New("cannot read a stored %s config: %s", what, tomlProblem(err)).
			Fix("Restore the master's data directory from a backup, or stop the %s and create it again.", what)
	}
	if len(meta.Undecoded()) == 0 {
		return nil, nil
	}
	var tree map[string]any
	if _, err := toml.Decode(text, &tree); err != nil {
		return nil, err
	}
	var kept foreign
	for _, path := range meta.Undecoded() {
		if table := parentTable(tree, path); table != nil {
			kept = append(kept, foreignKey{path, table[path[len(path)-1]]})
		}
	}
	return kept, nil
}

func encodeStored(config any, kept foreign) (string, error) {
	text, err := encodeTOML(config)
	if err != nil || len(kept) == 0 {
		return text, err
	}
	var tree map[string]any
	if _, err := toml.Decode(text, &tree); err != nil {
		return "", err
	}
	// A table is listed before its keys, and brings them along.
	for _, key := range kept {
		name := key.path[len(key.path)-1]
		if table := parentTable(tree, key.path); table != nil && table[name] == nil {
			table[name] = key.value
		}
	}
	return encodeTOML(tree)
}

// parentTable returns the table that holds path, made if need be, or nil if it lies in an array.
func parentTable(tree map[string]any, path toml.Key) map[string]any {
	for _, name := range path[:len(path)-1] {
		if tree != nil && tree[name] == nil {
			tree[name] = map[string]any{}
		}
		tree, _ = tree[name].(map[string]any)
	}
	return tree
}

func encodeTOML(value any) (string, error) {
	var text strings.Builder
	err := toml.NewEncoder(&text).Encode(value)
	return text.String(), err
}

// tomlProblem describes a decoding error. A syntax error's own text quotes the input, which may
// be a secret, so only its place is given.
func tomlProblem(err error) string {
	var syntax toml.ParseError
	if !errors.As(err, &syntax) {
		return strings.TrimPrefix(err.Error(), "toml: ")
	}
	if syntax.LastKey == "" {
		return fmt.Sprintf("line %d is not valid TOML", syntax.Position.Line)
	}
	return fmt.Sprintf("line %d is not valid TOML, or its value does not suit %q", syntax.Position.Line, syntax.LastKey)
}
