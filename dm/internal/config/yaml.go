package config

import (
	"strings"

	"gopkg.in/yaml.v3"
)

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
