package config

import (
	"errors"
	"regexp"
	"strings"
)

var (
	word     = regexp.MustCompile(`(?:[^\s'"` + "`" + `]|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|` + "`[^`]*`)+")
	enclosed = regexp.MustCompile(`(?s)^(-[\w-]+=)?(?:'(.*)'|"(.*)")$`)
)

// Words splits a command line at the spaces outside quotes. The words keep their quotes, since SQL needs them.
func Words(line string) ([]string, error) {
	if strings.TrimSpace(word.ReplaceAllString(line, "")) != "" {
		return nil, errors.New("a quote is not closed")
	}
	return word.FindAllString(line, -1), nil
}

// Unquoted returns a word without the quotes around it, or around its value if it is --flag=value.
func Unquoted(word string) string { return enclosed.ReplaceAllString(word, "$1$2$3") }
