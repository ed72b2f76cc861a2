package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// checkTypes type-checks the changed packages, tests included, and reports the errors that the changes bring.
// That covers every name of the module that the new code uses or declares. It needs no download and no
// compiler, because packages outside the module are not loaded: their use is unchecked, and the errors that
// this causes before the changes are set aside.
func checkTypes(root, module string, changes []change) error {
	overlay, dirs := map[string][]byte{}, map[string]bool{}
	for _, c := range changes {
		overlay[c.path], dirs[path.Dir(c.path)] = c.after, true
	}
	before, after := newLoader(root, module, nil), newLoader(root, module, overlay)

	var misfits []error
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		old, err := before.errorsIn(dir)
		if err != nil {
			return err
		}
		all, err := after.errorsIn(dir)
		if err != nil {
			return err
		}
		for _, e := range all {
			if i := slices.IndexFunc(old, func(o types.Error) bool { return sameError(o, e) }); i >= 0 {
				old = slices.Delete(old, i, i+1)
			} else {
				misfits = append(misfits, fmt.Errorf("with the patch, %w", e))
			}
		}
	}
	for _, outside := range slices.Sorted(maps.Keys(after.outside)) {
		// An import that the module makes already is known to exist at the versions that it requires.
		if host, _, _ := strings.Cut(outside, "/"); strings.Contains(host, ".") && !before.outside[outside] {
			misfits = append(misfits, fmt.Errorf("the patch imports %s, which these packages do not depend on in this release", outside))
		}
	}
	return errors.Join(misfits...)
}

// sameError ignores the line, which insertions shift.
func sameError(a, b types.Error) bool {
	return a.Msg == b.Msg && a.Fset.File(a.Pos).Name() == b.Fset.File(b.Pos).Name()
}

// A loader is a types.Importer for the packages of one module, with some files replaced or added.
type loader struct {
	root, module string
	overlay      map[string][]byte
	fset         *token.FileSet
	packages     map[string]*types.Package // nil while one is being loaded
	outside      map[string]bool           // import paths that were not loaded
}

var errOutside = errors.New("outside the module")

func newLoader(root, module string, overlay map[string][]byte) *loader {
	return &loader{root, module, overlay, token.NewFileSet(), map[string]*types.Package{}, map[string]bool{}}
}

func (l *loader) errorsIn(dir string) (found []types.Error, err error) {
	files, err := l.parse(dir, true)
	if err != nil {
		return nil, err
	}
	config := types.Config{Importer: l, Error: func(err error) {
		if e, ok := errors.AsType[types.Error](err); ok && !strings.Contains(e.Msg, errOutside.Error()) {
			found = append(found, e)
		}
	}}
	info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}
	_, _ = config.Check(path.Join(l.module, dir), l.fset, files, info) // config.Error has had every error.

	// A field or method that seems to be missing may come from an embedded type that was not loaded.
	unknowable := map[token.Pos]bool{}
	for _, file := range files {
		for node := range ast.Preorder(file) {
			if selector, ok := node.(*ast.SelectorExpr); ok && embedsUnloaded(info.TypeOf(selector.X), nil) {
				unknowable[selector.Sel.Pos()] = true
			}
		}
	}
	return slices.DeleteFunc(found, func(e types.Error) bool { return unknowable[e.Pos] }), nil
}

func embedsUnloaded(t types.Type, enclosing []types.Type) bool {
	if pointer, ok := t.(*types.Pointer); ok {
		t = pointer.Elem()
	}
	if t == nil || slices.Contains(enclosing, t) {
		return false
	}
	if structure, ok := t.Underlying().(*types.Struct); ok {
		for field := range structure.Fields() {
			if field.Embedded() && embedsUnloaded(field.Type(), append(enclosing, t)) {
				return true
			}
		}
	}
	return len(enclosing) > 0 && t.Underlying() == types.Typ[types.Invalid]
}

func (l *loader) Import(importPath string) (*types.Package, error) {
	dir, inside := strings.CutPrefix(importPath, l.module+"/")
	if !inside {
		l.outside[importPath] = true
		// With an error, go/types accepts any use of the package. A directory go-x holds a package x by custom.
		return types.NewPackage(importPath, strings.TrimPrefix(path.Base(importPath), "go-")), errOutside
	}
	if pkg, seen := l.packages[importPath]; seen {
		if pkg == nil {
			return nil, errors.New("import cycle")
		}
		return pkg, nil
	}
	files, err := l.parse(dir, false)
	if err != nil {
		return nil, err
	}
	l.packages[importPath] = nil
	config := types.Config{Importer: l, IgnoreFuncBodies: true, Error: func(error) {}}
	l.packages[importPath], _ = config.Check(importPath, l.fset, files, nil) // Only its declarations matter.
	return l.packages[importPath], nil
}

func (l *loader) parse(dir string, withTests bool) ([]*ast.File, error) {
	onDisk := filepath.Join(l.root, dir)
	entries, err := os.ReadDir(onDisk)
	if err != nil {
		return nil, err
	}
	texts := map[string][]byte{}
	for _, entry := range entries {
		if built, _ := build.Default.MatchFile(onDisk, entry.Name()); built && path.Ext(entry.Name()) == ".go" {
			if texts[path.Join(dir, entry.Name())], err = os.ReadFile(filepath.Join(onDisk, entry.Name())); err != nil {
				return nil, err
			}
		}
	}
	maps.Copy(texts, l.overlay)

	var files []*ast.File
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		if path.Dir(name) != dir || (!withTests && strings.HasSuffix(name, "_test.go")) {
			continue
		}
		file, err := parser.ParseFile(l.fset, name, texts[name], parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		if !strings.HasSuffix(file.Name.Name, "_test") {
			files = append(files, file)
		}
	}
	return files, nil
}
