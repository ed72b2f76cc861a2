package config

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

// reader fills a struct from a YAML file. Unlike the library's decoder it takes quoted numbers,
// applies the table in keys.go, remembers lines for later checks, and never quotes a secret.
type reader struct {
	what string
	// lines holds the line of each path that was read, such as "mysql-instances[0].meta".
	lines   map[string]int
	notices []string
	usage   usage
}

func readYAML(what, text string, into any) (*reader, error) {
	root, err := parseYAML(what, text)
	if err != nil {
		return nil, err
	}
	r := &reader{what: what, lines: map[string]int{"": root.Line}}
	return r, r.read(root, reflect.ValueOf(into).Elem(), "")
}

// place names a path with its line or, if the file omits it, with the line of the block around it.
func (r *reader) place(path string) string {
	if path == "" {
		return r.what
	}
	for at := path; at != ""; at = at[:max(0, strings.LastIndexAny(at, ".["))] {
		if line, ok := r.lines[at]; ok {
			return fmt.Sprintf("%s, line %d: %s", r.what, line, path)
		}
	}
	return r.what + ": " + path
}

func (r *reader) bad(path, format string, args ...any) *dmerr.Error {
	return dmerr.BadConfig.New("%s %s", r.place(path), fmt.Sprintf(format, args...))
}

// within puts the place of a path in front of an error from a check that does not know it.
func (r *reader) within(path string, err error) error {
	if err == nil {
		return nil
	}
	placed := *dmerr.From(err)
	placed.Message = r.place(path) + ": " + placed.Message
	return &placed
}

func (r *reader) notice(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.notices, text) {
		r.notices = append(r.notices, text)
	}
}

func (r *reader) read(node *yaml.Node, into reflect.Value, path string) error {
	node = resolve(node)
	if d, ok := into.Addr().Interface().(defaulter); ok {
		d.setDefaults()
	}
	if isNull(node) {
		return nil
	}
	switch into.Kind() {
	case reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		return r.read(node, into.Elem(), path)
	case reflect.Struct:
		return r.readStruct(node, into, path)
	case reflect.Map:
		return r.readMap(node, into, path)
	case reflect.Slice:
		return r.readList(node, into, path)
	case reflect.Interface:
		// Only blocks that have no effect or are refused are free in form.
		into.Set(reflect.ValueOf(node.Value))
		return nil
	default:
		return r.readScalar(node, into, path)
	}
}

func (r *reader) readList(node *yaml.Node, into reflect.Value, path string) error {
	if node.Kind != yaml.SequenceNode {
		return r.bad(path, "must be a list").Fix(`Write it as ["a", "b"], or as lines that begin with "- ".`)
	}
	for i, item := range node.Content {
		itemPath := fmt.Sprintf("%s[%d]", path, i)
		r.lines[itemPath] = item.Line
		value := reflect.New(into.Type().Elem()).Elem()
		if err := r.read(item, value, itemPath); err != nil {
			return err
		}
		into.Set(reflect.Append(into, value))
	}
	return nil
}

func (r *reader) readMap(node *yaml.Node, into reflect.Value, path string) error {
	entries, err := r.entries(node, path)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if into.IsNil() {
			into.Set(reflect.MakeMap(into.Type()))
		}
		r.lines[join(path, e.key)] = e.line
		value := reflect.New(into.Type().Elem()).Elem()
		if err := r.read(e.value, value, join(path, e.key)); err != nil {
			return err
		}
		into.SetMapIndex(reflect.ValueOf(e.key), value)
	}
	return nil
}

func (r *reader) readStruct(node *yaml.Node, into reflect.Value, path string) error {
	entries, err := r.entries(node, path)
	if err != nil {
		return err
	}
	fields := keysOf(into.Type(), "yaml")
	for _, e := range entries {
		field, known := fields[e.key]
		if !known {
			return r.unknownKey(e, into.Type(), path)
		}
		keyPath := join(path, e.key)
		r.lines[keyPath] = e.line
		value := into.FieldByIndex(field.Index)
		omitted := value.Interface()
		if err := r.read(e.value, value, keyPath); err != nil {
			return err
		}
		if err := r.judge(join(blocks[into.Type()], e.key), keyPath, value, omitted); err != nil {
			return err
		}
	}
	return nil
}

var keyLike = regexp.MustCompile(`^[^\s:=]{0,64}`)

func (r *reader) unknownKey(e entry, block reflect.Type, path string) error {
	where := "at the top level"
	if path != "" {
		where = "under " + path
	}
	// A password with a comma, or without a space before it, is read as a key that has no value.
	if block == reflect.TypeFor[DB]() && isNull(resolve(e.value)) {
		return dmerr.BadConfig.New("%s, line %d: an unknown key without a value %s", r.what, e.line, where).
			Fix("Put a space after each colon, and the password in quotes.")
	}
	key := keyLike.FindString(e.key)
	return dmerr.BadConfig.New("%s, line %d: unknown key %q %s", r.what, e.line, key, where).
		Fix("%s", suggest(key, keysOf(block, "yaml")))
}

type entry struct {
	key   string
	line  int
	value *yaml.Node
}

// entries lists a mapping's own keys, then those that it inherits through "<<".
func (r *reader) entries(node *yaml.Node, path string) ([]entry, error) {
	if node.Kind != yaml.MappingNode {
		return nil, r.bad(path, "must be a block of keys").Fix("Write one `key: value` on each line, with a space after the colon.")
	}
	var entries []entry
	var parents []*yaml.Node
	seen := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := resolve(pair[0]), resolve(pair[1])
		switch first, repeated := seen[key.Value]; {
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			parents = append(parents, value.Content...)
		case key.ShortTag() == "!!merge":
			parents = append(parents, value)
		case repeated:
			return nil, dmerr.BadConfig.New("%s, line %d: %s is already set on line %d", r.what, key.Line, join(path, key.Value), first).
				Fix("Keep one of them.")
		default:
			seen[key.Value] = key.Line
			entries = append(entries, entry{key.Value, key.Line, value})
		}
	}
	for _, parent := range parents {
		inherited, err := r.entries(resolve(parent), path)
		if err != nil {
			return nil, err
		}
		for _, e := range inherited {
			if _, set := seen[e.key]; !set {
				seen[e.key] = e.line
				entries = append(entries, e)
			}
		}
	}
	return entries, nil
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}
