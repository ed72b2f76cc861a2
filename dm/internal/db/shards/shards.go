// Package shards finds the upstream tables that a task replicates, and says how they fit their
// target. The pre-check, the full copy and the verification share it, so they agree on both.
package shards

import (
	"context"
	"database/sql"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/guard"
	"github.com/shardmerge/dm/dm/internal/config/rules"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// readers is the number of definitions that are read from one server at a time.
const readers = 8

// maxParsed bounds a Catalog that lives for months, in which each new partition makes another text.
const maxParsed = 1024

// Shard is an upstream table and the table that its rows go to.
type Shard struct {
	Name, Target schema.Name
}

// List returns the tables that the rules want, in order of name, and apart from them the ghost
// tables of online schema changes to those tables. Trash tables are in neither list.
func List(ctx context.Context, db *sql.DB, r *rules.Rules) (wanted []Shard, ghosts []schema.Name, err error) {
	names, err := dbconn.ListTables(ctx, db)
	if err != nil {
		return nil, nil, err
	}
	for _, name := range names {
		if original, ok := r.Shadow(name); ok {
			if r.Wanted(original) {
				ghosts = append(ghosts, name)
			}
			continue
		}
		if _, trash := r.Trash(name); trash || !r.Wanted(name) {
			continue
		}
		target, err := r.Route(name)
		if err != nil {
			return nil, nil, err
		}
		wanted = append(wanted, Shard{Name: name, Target: target})
	}
	return wanted, ghosts, nil
}

// Compare orders names by database, then table.
func Compare(a, b schema.Name) int {
	if a.Schema != b.Schema {
		return strings.Compare(a.Schema, b.Schema)
	}
	return strings.Compare(a.Table, b.Table)
}

// Definition is a table as its server describes it.
type Definition struct {
	Create string
	Table  *schema.Table
}

// Engine returns the table's storage engine.
func (d Definition) Engine() string {
	if match := engine.FindStringSubmatch(d.Create); match != nil {
		return match[1]
	}
	return ""
}

// Counter returns the table's next AUTO_INCREMENT value. The servers leave out a 1.
func (d Definition) Counter() uint64 {
	next := uint64(1)
	if match := counterOption.FindStringSubmatch(d.Create); match != nil {
		next, _ = strconv.ParseUint(match[1], 10, 64) // It is the server's own unsigned number.
	}
	return next
}

// Versioned reports whether a transaction's snapshot covers the tables of an engine.
func Versioned(engine string) bool {
	return engine == "" || strings.EqualFold(engine, "InnoDB") || strings.EqualFold(engine, "RocksDB")
}

// Catalog reads definitions, and parses each distinct one once: tables that differ only in name
// and counter share a *schema.Table. Its zero value is ready, and safe for concurrent use.
type Catalog struct {
	mu     sync.Mutex
	parsed map[string]*schema.Table
}

var (
	createHead = regexp.MustCompile("^CREATE TABLE (?:`(?:[^`]|``)*`|\"(?:[^\"]|\"\")*\"|\\S+) ")
	engine     = regexp.MustCompile(`\n\) .*?ENGINE=(\w+)`)
	// TiDB has other options before a counter. A comment, which could hold the words, comes after.
	counterOption = regexp.MustCompile(`\n\) ENGINE=[^'\n]*? AUTO_INCREMENT=(\d+)`)
	counter       = regexp.MustCompile(`(\n\) ENGINE=[^'\n]*?) (?:AUTO_INCREMENT=\d+|/\*T!\[auto_rand_base\] AUTO_RANDOM_BASE=\d+ \*/)`)
)

// Read returns a table's definition, whose Table is nil if there is no such table.
func (c *Catalog) Read(ctx context.Context, q dbconn.Querier, name schema.Name) (Definition, error) {
	create, found, err := dbconn.ShowCreate(ctx, q, name)
	if err != nil || !found {
		return Definition{}, err
	}
	return c.parse(name, create)
}

func (c *Catalog) parse(name schema.Name, create string) (_ Definition, err error) {
	key := counter.ReplaceAllString(createHead.ReplaceAllString(create, ""), "$1")

	c.mu.Lock()
	defer c.mu.Unlock()
	table, ok := c.parsed[key]
	if !ok {
		if table, err = schema.Parse(create); err != nil {
			unread := dmerr.From(err)
			return Definition{}, unread.Wrap(unread.Cause, "cannot understand the definition of %s", name).Fix("%s", unread.Remedy)
		}
		if c.parsed == nil || len(c.parsed) >= maxParsed {
			c.parsed = map[string]*schema.Table{}
		}
		c.parsed[key] = table
	}
	return Definition{Create: create, Table: table}, nil
}

// ReadAll reads several definitions at a time. Both results have an entry for each name.
func (c *Catalog) ReadAll(ctx context.Context, db *sql.DB, names []schema.Name) ([]Definition, []error) {
	definitions, errs := make([]Definition, len(names)), make([]error, len(names))
	var group errgroup.Group
	group.SetLimit(readers)
	for i, name := range names {
		group.Go(func() error {
			errs[i] = guard.Call(zap.L(), func() (err error) {
				definitions[i], err = c.Read(ctx, db, name)
				return err
			})
			return nil
		})
	}
	_ = group.Wait()
	return definitions, errs
}

// Names returns the shards' upstream names.
func Names(shards []Shard) []schema.Name {
	names := make([]schema.Name, len(shards))
	for i, shard := range shards {
		names[i] = shard.Name
	}
	return names
}
