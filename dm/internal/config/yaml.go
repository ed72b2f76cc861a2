package config

import (
	"errors"
	"io"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

// parseYAML returns the one document in text, once it is known to be within the limits.
func parseYAML(what, text string) (*yaml.Node, error) {
	text, err := cleanText(what, text)
	if err != nil {
		return nil, err
	}
	var root *yaml.Node
	for stream := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		err := stream.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, dmerr.BadConfig.New("%s is empty", what).Fix("Start from the files in examples/.")
		case errors.Is(err, io.EOF):
			return root, (&budget{what, MaxValues, MaxExpandedSize}).spend(root, 1)
		case err != nil:
			return nil, syntaxError(what, err)
		case isNull(document.Content[0]):
		case root != nil:
			return nil, dmerr.BadConfig.New("%s, line %d: a second YAML document begins", what, document.Line).
				Fix("Give each task and each source a file of its own.")
		default:
			root = document.Content[0]
		}
	}
}

func syntaxError(what string, err error) error {
	problem := strings.TrimPrefix(err.Error(), "yaml: ")
	switch {
	case strings.Contains(problem, "exceeded max depth"):
		return tooDeep(what)
	case strings.Contains(problem, "anchor '"):
		// The library quotes the name, which is a password if that begins with an asterisk.
		return dmerr.BadConfig.New("%s has a value that begins with * but names no anchor", what).Fix("Put the value in quotes.")
	}
	return dmerr.BadConfig.New("%s is not valid YAML: %s", what, problem).
		Fix("Indent with plain spaces (no tabs or no-break spaces), put one after each colon, and quote values that begin with punctuation such as *.")
}

func tooDeep(what string) error {
	return dmerr.BadConfig.New("%s is nested deeper than the limit of %d levels", what, MaxDepth).
		Fix("Look for unclosed brackets, or for an alias inside its own anchor.")
}

// budget is what a document may still expand to.
type budget struct {
	what          string
	values, bytes int
}

func (b *budget) spend(node *yaml.Node, depth int) error {
	node = resolve(node)
	b.values--
	b.bytes -= len(node.Value)
	if depth > MaxDepth {
		return tooDeep(b.what)
	}
	if b.values < 0 || b.bytes < 0 {
		return dmerr.BadConfig.New("%s, with its aliases expanded, is over the limit of %d values or %d MiB", b.what, MaxValues, MaxExpandedSize>>20).
			Fix("Define each rule once and refer to it by name.")
	}
	for _, child := range node.Content {
		if err := b.spend(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

func encodeYAML(value any) (string, error) {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(value); err != nil {
		return "", err
	}
	err := encoder.Close()
	return text.String(), err
}
