package ctl

import (
	"os"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/security"
	"github.com/shardmerge/dm/dm/internal/config"
)

// The keys under which a task file and a source file describe their database.
const (
	taskDatabase   = "target-database"
	sourceDatabase = "from"
)

func readYAML(path string) (text string, top *yaml.Node, err error) {
	if text, top, err = config.ReadYAML(path); err != nil {
		return "", nil, err
	}
	if top.Kind != yaml.MappingNode {
		return "", nil, dmerr.BadConfig.New("%s holds no settings", path).
			Fix("Correct the file: it must hold YAML keys and values, indented with spaces.")
	}
	return text, top, nil
}

func isYAML(path string) bool {
	return strings.HasSuffix(path, ".yaml") || strings.HasSuffix(path, ".yml")
}

// taskName takes a command's first argument, if any: a task's name, or the path of its file.
func taskName(args []string) (string, error) {
	if len(args) == 0 {
		return "", nil
	}
	if _, err := os.Stat(args[0]); err != nil || !isYAML(args[0]) {
		return args[0], nil
	}
	_, top, err := readYAML(args[0])
	if err != nil {
		return "", err
	}
	name := lookUp(top, "name")
	if name == nil || name.Value == "" {
		return "", dmerr.BadConfig.New("%s names no task", args[0]).Fix("Give a task file, or the task's name.")
	}
	return name.Value, nil
}

// readForMaster returns a task or source file as the master needs it. The certificates that it
// names are files of this machine, so their content goes along. Judging the rest is left to the
// master, which alone knows what it supports.
func readForMaster(path, database string) (string, error) {
	text, top, err := readYAML(path)
	if err != nil {
		return "", err
	}
	block := lookUp(lookUp(top, database), "security")
	var named security.Config
	if block == nil || block.Decode(&named) != nil || !named.Enabled() {
		return text, nil
	}
	loaded, err := named.Load()
	if err != nil {
		return "", err
	}
	for key, content := range map[string][]byte{
		"ssl-ca-bytes": loaded.SSLCABytes, "ssl-cert-bytes": loaded.SSLCertBytes, "ssl-key-bytes": loaded.SSLKeyBytes,
	} {
		if err := setBytes(block, key, content); err != nil {
			return "", err
		}
	}
	completed, err := yaml.Marshal(top)
	return string(completed), err
}

// setBytes stores content as a list of numbers, the only form in which a stock master reads bytes.
func setBytes(mapping *yaml.Node, key string, content []byte) error {
	if len(content) == 0 {
		return nil
	}
	value := lookUp(mapping, key)
	if value == nil {
		value = &yaml.Node{}
		mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, value)
	}
	err := value.Encode(content)
	value.Style = yaml.FlowStyle
	return err
}

// lookUp returns the value of a mapping's key, through aliases and merges, or nil.
func lookUp(mapping *yaml.Node, key string) *yaml.Node {
	seen := map[*yaml.Node]bool{nil: true}
	for queue := []*yaml.Node{mapping}; len(queue) > 0; queue = queue[1:] {
		node := unalias(queue[0])
		if seen[node] {
			continue
		}
		seen[node] = true
		if node.Kind == yaml.SequenceNode {
			queue = append(queue, node.Content...)
			continue
		}
		for i := 0; i+1 < len(node.Content); i += 2 {
			switch node.Content[i].Value {
			case key:
				return unalias(node.Content[i+1])
			case "<<":
				queue = append(queue, node.Content[i+1])
			}
		}
	}
	return nil
}

func unalias(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
