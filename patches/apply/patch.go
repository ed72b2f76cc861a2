package main

import (
	"bytes"
	"errors"
	"fmt"
	"go/format"
	"go/parser"
	"go/token"
	"go/version"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A patch adds files to a Go module, and inserts code into files that it has.
type patch struct {
	module    string
	goVersion string // the oldest language version that the new code builds with

	// The new files lie under dir, at the paths that they get in the module.
	files fs.FS
	dir   string
	// moved maps an import path of the new files that differs between releases to a file of the
	// module that imports the package.
	moved map[string]string

	insertions []insertion
}

// A change is one file's content before and after the patch. Its path is relative to the checkout, with slashes.
type change struct {
	path          string
	before, after []byte
}

func (c change) adds() bool { return c.before == nil }

// plan works out what the checkout lacks of the patch, and writes nothing. Its error names every misfit.
func (p patch) plan(root string) ([]change, error) {
	if err := p.checkModule(root); err != nil {
		return nil, err
	}
	checkout := os.DirFS(root)
	inserted, insertErr := p.planInsertions(checkout)
	added, addErr := p.planFiles(checkout)
	if err := errors.Join(insertErr, addErr); err != nil {
		return nil, err
	}
	changes := slices.Concat(inserted, added)
	slices.SortFunc(changes, func(a, b change) int { return strings.Compare(a.path, b.path) })
	return changes, checkTypes(root, p.module, changes)
}

func (p patch) checkModule(root string) error {
	goMod, err := os.ReadFile(filepath.Join(root, "go.mod"))
	if err != nil {
		return fmt.Errorf("name the root of a checkout of %s: %w", p.module, err)
	}
	directive := func(name string) string {
		if match := regexp.MustCompile(`(?m)^` + name + `\s+(\S+)`).FindSubmatch(goMod); match != nil {
			return string(match[1])
		}
		return ""
	}
	if module := directive("module"); module != p.module {
		return fmt.Errorf("go.mod: the module is %q; name the root of a checkout of %s", module, p.module)
	}
	if language := "go" + directive("go"); version.Compare(language, p.goVersion) < 0 {
		return fmt.Errorf("go.mod: this release is written for %s, and the patch needs %s or later", language, p.goVersion)
	}
	return nil
}

func (p patch) planInsertions(checkout fs.FS) ([]change, error) {
	byFile := map[string][]insertion{}
	for _, in := range p.insertions {
		byFile[in.file] = append(byFile[in.file], in)
	}
	var changes []change
	var misfits []error
	for _, name := range slices.Sorted(maps.Keys(byFile)) {
		before, err := fs.ReadFile(checkout, name)
		if err != nil {
			misfits = append(misfits, err)
			continue
		}
		after, err := insertAll(name, before, byFile[name])
		misfits = append(misfits, err)
		if !bytes.Equal(before, after) {
			changes = append(changes, change{name, before, after})
		}
	}
	return changes, errors.Join(misfits...)
}

// newFiles lists the files that the patch adds, by their paths in the module.
func (p patch) newFiles() (names []string, err error) {
	err = fs.WalkDir(p.files, p.dir, func(source string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, strings.TrimPrefix(source, p.dir+"/"))
		}
		return err
	})
	return names, err
}

func (p patch) planFiles(checkout fs.FS) ([]change, error) {
	imports, err := p.movedImports(checkout)
	if err != nil {
		return nil, err
	}
	names, err := p.newFiles()
	if err != nil {
		return nil, err
	}
	var changes []change
	var misfits []error
	for _, name := range names {
		text, err := fs.ReadFile(p.files, path.Join(p.dir, name))
		if err != nil {
			return nil, err
		}
		// Formatting sorts a replaced import into its place.
		if text, err = format.Source([]byte(imports.Replace(string(text)))); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		switch existing, err := fs.ReadFile(checkout, name); {
		case errors.Is(err, fs.ErrNotExist):
			changes = append(changes, change{path: name, after: text})
		case err != nil:
			misfits = append(misfits, err)
		case !bytes.Equal(bytes.ReplaceAll(existing, []byte("\r\n"), []byte("\n")), text):
			misfits = append(misfits, fmt.Errorf("%s: exists with other content; if another version of the patch added it, take that one out first", name))
		}
	}
	return changes, errors.Join(misfits...)
}

// movedImports turns the moved import paths into those of the checkout, which end in the same name.
func (p patch) movedImports(checkout fs.FS) (*strings.Replacer, error) {
	var pairs []string
	for ours, witness := range p.moved {
		text, err := fs.ReadFile(checkout, witness)
		if err != nil {
			return nil, err
		}
		file, err := parser.ParseFile(token.NewFileSet(), witness, text, parser.ImportsOnly)
		if err != nil {
			return nil, err
		}
		var theirs []string
		for _, spec := range file.Imports {
			if spec.Name == nil && strings.HasSuffix(spec.Path.Value, "/"+path.Base(ours)+`"`) {
				theirs = append(theirs, spec.Path.Value)
			}
		}
		if len(theirs) != 1 {
			return nil, fmt.Errorf("%s: expected one import of a package %s, found %d", witness, path.Base(ours), len(theirs))
		}
		pairs = append(pairs, strconv.Quote(ours), theirs[0])
	}
	return strings.NewReplacer(pairs...), nil
}
