package config

import "gopkg.in/yaml.v3"

// ReadYAML returns the text of a task or source file and the root of its document, for a caller
// that passes the file on rather than judging it. The limits apply, and no error quotes a value.
func ReadYAML(path string) (text string, root *yaml.Node, err error) {
	if text, err = ReadFile(path); err != nil {
		return "", nil, err
	}
	root, err = parseYAML(path, text)
	return text, root, err
}
