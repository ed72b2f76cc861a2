package main

import (
	"go/format"
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The linter does not see these files, because they are in no package of ours.
func TestNewFilesAreFormattedLicensedAndInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../README.md")
	require.NoError(t, err)
	p := unlockPatch()
	names, err := p.newFiles()
	require.NoError(t, err)
	require.NotEmpty(t, names)
	for _, name := range names {
		text, err := fs.ReadFile(p.files, path.Join(p.dir, name))
		require.NoError(t, err)
		formatted, err := format.Source(text)
		require.NoError(t, err, name)
		require.Equal(t, string(formatted), string(text), "run gofmt on %s", name)
		require.Regexp(t, `^// Copyright 20\d\d PingCAP, Inc\.\n//\n// Licensed under the Apache License`, string(text), name)
		if !strings.HasSuffix(name, "_test.go") {
			require.Contains(t, string(manual), "`"+name+"`")
		}
	}
}

func TestInsertionsAreFormatted(t *testing.T) {
	for _, in := range unlockPatch().insertions {
		opening := "func _() {"
		if strings.Contains(in.within[0], " struct ") {
			opening = "type _ struct {"
		}
		text := "package p\n\n" + opening + "\n\t" + strings.ReplaceAll(strings.TrimSpace(in.code), "\n", "\n\t") + "\n}\n"
		formatted, err := format.Source([]byte(text))
		require.NoError(t, err, in.code)
		require.Equal(t, string(formatted), text)
	}
}
