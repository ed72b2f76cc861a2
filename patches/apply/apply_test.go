package main

import (
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

// A tree maps the paths of a checkout to their content.
type tree map[string]string

const (
	shopFile  = "shop/shop.go"
	auditFile = "shop/audit.go"
)

var shop = tree{
	"go.mod": "module example.com/shop\n\ngo 1.21\n",
	"stock/stock.go": `package stock

func Take(item string) error { return nil }

func Count(item string) int { return 0 }
`,
	shopFile: `package shop

import (
	"sync"

	"example.com/shop/stock"
	"example.org/go-journal"
	"example.org/old/money"
)

type Shop struct {
	*journal.Book
	mu   sync.Mutex
	till money.Sum
}

func (s *Shop) Sell(kind, item string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch kind {
	case "gift":
		s.wrap(item)
	case "plain":
		s.wrap(item)
	}
	err := stock.Take(item) // may fail

	// The caller reports it.
	return err
}

func (s *Shop) wrap(item string) {}
`,
}

const audit = `package shop

import (
	"example.com/shop/stock"
	"example.org/go-journal"
	"example.org/old/money"
)

func (s *Shop) audit(item string) {
	s.audits++
	s.Write(journal.Entry{}, money.Sum(stock.Count(item)))
}
`

var auditPatch = patch{
	module:    "example.com/shop",
	goVersion: "go1.21",
	files:     fstest.MapFS{"new/" + auditFile: {Data: []byte(audit)}},
	dir:       "new",
	moved:     map[string]string{"example.org/old/money": shopFile},
	insertions: []insertion{
		{file: shopFile, within: []string{"Shop struct {..."}, above: []string{"..."}, code: "\naudits int"},
		{file: shopFile, within: []string{"func (s *Shop) Sell(...", `case "gift":...`}, code: "s.audit(kind)", below: "s.wrap(item)"},
		{
			file: shopFile, within: []string{"func (s *Shop) Sell(..."}, earlier: "s.mu.Lock()",
			above: []string{"err := stock.Take(item)"}, code: "if err == nil {\n\ts.audit(item)\n}", below: "return err",
		},
	},
}

var auditedShop = shop.with(auditFile, audit).
	edit(shopFile, "money.Sum\n", "money.Sum\n\n\taudits int\n").
	edit(shopFile, "\"gift\":\n", "\"gift\":\n\t\ts.audit(kind)\n").
	edit(shopFile, "// may fail\n", "// may fail\n\tif err == nil {\n\t\ts.audit(item)\n\t}\n")

func (tr tree) with(name, text string) tree {
	changed := maps.Clone(tr)
	changed[name] = text
	return changed
}

func (tr tree) without(name string) tree {
	changed := maps.Clone(tr)
	delete(changed, name)
	return changed
}

func (tr tree) edit(name, from, to string) tree {
	if !strings.Contains(tr[name], from) {
		panic(name + " lacks " + from)
	}
	return tr.with(name, strings.ReplaceAll(tr[name], from, to))
}

func (tr tree) checkOut(t *testing.T) string {
	t.Helper()
	files := fstest.MapFS{}
	for name, text := range tr {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	root := t.TempDir()
	require.NoError(t, os.CopyFS(root, files))
	return root
}

func readTree(t *testing.T, root string) tree {
	t.Helper()
	found, files := tree{}, os.DirFS(root)
	require.NoError(t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(name, ".git/") {
			return err
		}
		text, err := fs.ReadFile(files, name)
		found[name] = string(text)
		return err
	}))
	return found
}

func git(t *testing.T, root string, args ...string) string {
	t.Helper()
	output, err := exec.Command("git", append([]string{"-C", root}, args...)...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

// repository has the tree in its index, which is what `git diff` compares with.
func (tr tree) repository(t *testing.T) string {
	t.Helper()
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	root := tr.checkOut(t)
	git(t, root, "init")
	git(t, root, "add", ".")
	return root
}

func requireApplies(t *testing.T, before, after tree) {
	t.Helper()
	root := before.checkOut(t)
	require.NoError(t, run(auditPatch, root, io.Discard))
	require.Equal(t, after, readTree(t, root))

	var out strings.Builder
	require.NoError(t, run(auditPatch, root, &out))
	require.Contains(t, out.String(), "has the patch already")
	require.Equal(t, after, readTree(t, root))
}

func TestFindsItsPlacesBySyntax(t *testing.T) {
	for name, edit := range map[string]struct{ from, to string }{
		"as expected":       {"package", "package"},
		"lines moved down":  {"type Shop", "func open() {}\n\nfunc shut() {}\n\ntype Shop"},
		"a wrapped call":    {"stock.Take(item)", "stock.Take(\n\t\titem, // the one\n\t)"},
		"code in a comment": {"\ts.mu.Lock()", "\t/*\n\terr := stock.Take(item)\n\treturn err\n\t*/\n\ts.mu.Lock()"},
		"code in a string":  {"\ts.mu.Lock()", "\t_ = `\n\terr := stock.Take(item)\n\treturn err`\n\ts.mu.Lock()"},
		"the same code in another function": {
			"func (s *Shop) wrap", "func lose(item string) error {\n\terr := stock.Take(item)\n\treturn err\n}\n\nfunc (s *Shop) wrap",
		},
		"an error of its own": {"func (s *Shop) wrap", "var _ = unknown\n\nfunc (s *Shop) wrap"},
		"CRLF":                {"\n", "\r\n"},
		"BOM":                 {"package", "\ufeffpackage"},
	} {
		t.Run(name, func(t *testing.T) {
			requireApplies(t, shop.edit(shopFile, edit.from, edit.to), auditedShop.edit(shopFile, edit.from, edit.to))
		})
	}
}

func TestCompletesWhatIsPartlyThere(t *testing.T) {
	requireApplies(t, auditedShop.without(auditFile), auditedShop)
	requireApplies(t, auditedShop.edit(shopFile, "\t\ts.audit(kind)\n", ""), auditedShop)
	converted := auditedShop.edit(auditFile, "\n", "\r\n")
	requireApplies(t, converted, converted)
}

func TestFollowsAMovedImport(t *testing.T) {
	requireApplies(t,
		shop.edit(shopFile, "example.org/old/money", "example.org/cash/money"),
		auditedShop.edit(shopFile, "example.org/old/money", "example.org/cash/money").
			edit(auditFile, "\"example.org/go-journal\"\n\t\"example.org/old/money\"", "\"example.org/cash/money\"\n\t\"example.org/go-journal\""))
}

func TestSaysWhatDiffersAndChangesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		checkout tree
		says     []string
	}{
		"no module":      {shop.without("go.mod"), []string{"name the root of a checkout of example.com/shop"}},
		"another module": {shop.edit("go.mod", "com/shop", "com/shop/v2"), []string{`the module is "example.com/shop/v2"`}},
		"an old release": {shop.edit("go.mod", "1.21", "1.19"), []string{"go1.19", "needs go1.21"}},
		"no file":        {shop.without(shopFile), []string{shopFile, "no such file"}},
		"a merge conflict": {
			shop.edit(shopFile, "\ts.mu.Lock()", "<<<<<<< HEAD\n\ts.mu.Lock()"), []string{shopFile + ":18:1"},
		},
		"no function": {shop.edit(shopFile, "Sell(", "Lend("), []string{"`func (s *Shop) Sell(...`: the file has no such code"}},
		"no case":     {shop.edit(shopFile, `"gift"`, `"loan"`), []string{"`case \"gift\":...`: the file has no such code"}},
		"another argument": {
			shop.edit(shopFile, "stock.Take(item)", "stock.Take(kind)"), []string{"`err := stock.Take(item)` is missing"},
		},
		"a longer statement": {
			shop.edit(shopFile, "\treturn err", "\treturn err.(error)"), []string{"`return err` is missing"},
		},
		"code in between": {
			shop.edit(shopFile, "\treturn err", "\terr = nil\n\treturn err"),
			[]string{"expected nothing between `err := stock.Take(item)` and `return err`"},
		},
		"two places": {
			shop.edit(shopFile, "\tcase \"plain\":\n", "\tcase \"plain\":\n\t\terr := stock.Take(item)\n\t\treturn err\n\tdefault:\n"),
			[]string{"expected one place", "after line"},
		},
		"no lock held": {shop.edit(shopFile, "\ts.mu.Lock()\n", ""), []string{"expected `s.mu.Lock()` before line"}},
		"a shared line": {
			shop.edit(shopFile, "\"gift\":\n\t\t", "\"gift\": "), []string{"give each statement a line of its own"},
		},
		"an edited insertion": {auditedShop.edit(shopFile, "s.audit(item)", "s.audit(kind)"), []string{"other code stands there"}},
		"an edited field":     {auditedShop.edit(shopFile, "audits int", "audits int64"), []string{"audits redeclared"}},
		"another version":     {auditedShop.edit(auditFile, "audits++", "audits--"), []string{auditFile + ": exists with other content"}},
		"a renamed parameter": {shop.edit(shopFile, "kind", "sort"), []string{"undefined: kind"}},
		"a name that is taken": {
			shop.with("shop/other.go", "package shop\n\nfunc (s *Shop) audit(string) {}\n"), []string{"Shop.audit already declared"},
		},
		"a name that a test has taken": {
			shop.with("shop/shop_test.go", "package shop\n\nfunc (s *Shop) audit(string) {}\n"), []string{"Shop.audit already declared"},
		},
		"another signature in another package": {
			shop.edit("stock/stock.go", "Count(item string)", "Count(item, shelf string)"), []string{auditFile, "not enough arguments"},
		},
		"another dependency": {shop.edit(shopFile, "org/go-journal", "org/v2/go-journal"), []string{"imports example.org/go-journal"}},
		"no moved import":    {shop.edit(shopFile, "old/money", "old/coins"), []string{"one import of a package money, found 0"}},
		"several misfits": {
			shop.edit(shopFile, `"gift"`, `"loan"`).edit(shopFile, "Take(item)", "Take(kind)").with(auditFile, "package shop\n"),
			[]string{"no such code", "is missing", "other content"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			root := c.checkout.checkOut(t)
			err := run(auditPatch, root, io.Discard)
			for _, text := range append(c.says, "nothing was changed") {
				require.ErrorContains(t, err, text)
			}
			require.Equal(t, c.checkout, readTree(t, root))
		})
	}
}

func TestGitDiffIsTheWholePatch(t *testing.T) {
	root := shop.repository(t)
	var out strings.Builder
	require.NoError(t, run(auditPatch, root, &out))
	require.Equal(t, "added   shop/audit.go\nchanged shop/shop.go\n", out.String())

	diff := filepath.Join(t.TempDir(), "diff")
	git(t, root, "diff", "--output", diff)
	other := shop.repository(t)
	git(t, other, "apply", diff)
	require.Equal(t, auditedShop, readTree(t, other))
}

func TestGitDiffHasTheFilesOfAnInterruptedRun(t *testing.T) {
	for name, left := range map[string]tree{"some written": {auditFile: audit}, "all written": auditedShop} {
		t.Run(name, func(t *testing.T) {
			root := shop.repository(t)
			for name, text := range left {
				require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o644))
			}
			require.NoError(t, run(auditPatch, root, io.Discard))
			require.Equal(t, auditFile+"\n"+shopFile+"\n", git(t, root, "diff", "--name-only"))
		})
	}
}

func TestLeavesUncommittedWorkAlone(t *testing.T) {
	root := shop.repository(t)
	draft := shop.edit(shopFile, "type Shop", "// A draft.\ntype Shop")
	require.NoError(t, os.WriteFile(filepath.Join(root, shopFile), []byte(draft[shopFile]), 0o644))
	require.NoError(t, run(auditPatch, root, io.Discard))
	require.Equal(t, auditedShop.edit(shopFile, "type Shop", "// A draft.\ntype Shop"), readTree(t, root))
	require.Equal(t, shop[shopFile], git(t, root, "show", ":"+shopFile))

	git(t, root, "add", ".")
	require.NoError(t, run(auditPatch, root, io.Discard))
	require.Empty(t, git(t, root, "diff"), "a second run unstaged something")
}

func TestRefusesWhatIsReadOnly(t *testing.T) {
	for name, mode := range map[string]fs.FileMode{shopFile: 0o444, "shop": 0o555} {
		root := shop.checkOut(t)
		require.NoError(t, os.Chmod(filepath.Join(root, name), mode))
		err := run(auditPatch, root, io.Discard)
		require.NoError(t, os.Chmod(filepath.Join(root, name), mode|0o200))
		require.ErrorContains(t, err, "nothing was changed: read-only: "+name+";")
		require.Equal(t, shop, readTree(t, root))
	}
}

func TestFailureOfGitIsTakenBack(t *testing.T) {
	root := shop.repository(t)
	require.NoError(t, os.WriteFile(filepath.Join(root, ".git", "index.lock"), nil, 0o644))
	err := run(auditPatch, root, io.Discard)
	require.ErrorContains(t, err, "nothing was changed")
	require.ErrorContains(t, err, "index.lock")
	require.Equal(t, shop, readTree(t, root))
}

func TestFailedWriteIsTakenBack(t *testing.T) {
	root := shop.checkOut(t)
	changes, err := auditPatch.plan(root)
	require.NoError(t, err)
	err = write(root, append(changes, change{path: "missing/last.go", after: []byte("package last\n")}), nil)
	require.ErrorContains(t, err, "nothing was changed")
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.Equal(t, shop, readTree(t, root))
}
