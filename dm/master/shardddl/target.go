package shardddl

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/apply"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
	"github.com/shardmerge/dm/dm/internal/target/journal"
)

// target is a task's target database. It is safe for concurrent use.
type target interface {
	// Table returns nil if the table is absent, or has a definition that cannot be modelled.
	Table(ctx context.Context, name schema.Name) (*schema.Table, error)
	// StockSchemas returns the shards' schemas in a source's checkpoint table.
	StockSchemas(ctx context.Context, source string) (map[schema.Name]*schema.Table, error)
	// Run runs each statement once, however often it is called with the same id. It tells failed of
	// each error that it goes on after.
	Run(ctx context.Context, table schema.Name, id string, statements []journal.Statement, failed func(error)) error
	// Abandon says how many of the statements have run, and sees to it that no more do.
	Abandon(ctx context.Context, table schema.Name, id string) (int, error)
	Forget(ctx context.Context, table schema.Name, id string) error
	// Revoke fences off the task's workers, which then enrol again.
	Revoke(ctx context.Context) error
	// Trouble returns why the last attempt to use the database failed, or nil.
	Trouble() error
	Close()
}

// database is the real target. It connects on first use.
type database struct {
	subtask *config.Subtask
	options Options
	trouble atomic.Pointer[error]

	mu       sync.Mutex
	db       *dbconn.TargetDB
	journals map[schema.Name]*journal.Journal
	closed   bool
}

func newDatabase(subtask *config.Subtask, options Options) *database {
	return &database{subtask: subtask, options: options, journals: map[schema.Name]*journal.Journal{}}
}

func (d *database) use(ctx context.Context, work func(*dbconn.TargetDB) error) error {
	db, err := d.connect(ctx)
	if err == nil {
		err = work(db)
	}
	if refusal := (*journal.Refusal)(nil); err == nil || errors.As(err, &refusal) {
		d.trouble.Store(nil)
		return err
	}
	if err = dbconn.Explain(dmerr.Target, d.subtask.To, err); !errors.Is(ctx.Err(), context.Canceled) {
		d.trouble.Store(&err)
	}
	return err
}

func (d *database) connect(ctx context.Context) (*dbconn.TargetDB, error) {
	d.mu.Lock()
	db := d.db
	d.mu.Unlock()
	if db != nil {
		return db, nil
	}
	// Connecting may hang, and Close must not wait for it.
	db, err := dbconn.Target(ctx, d.subtask.To)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil, errors.Join(errors.New("the task has stopped"), db.Close())
	}
	if d.db != nil {
		return d.db, db.Close()
	}
	d.db = db
	return db, nil
}

func (d *database) Table(ctx context.Context, name schema.Name) (table *schema.Table, err error) {
	err = d.use(ctx, func(db *dbconn.TargetDB) error {
		text, found, err := dbconn.ShowCreate(ctx, db, name)
		if err != nil || !found {
			return err
		}
		if table, err = schema.Parse(text); err != nil {
			d.options.Logger.Warn("cannot read a target table's definition", zap.Stringer("table", name), zap.Error(err))
		}
		return nil
	})
	return table, err
}

func (d *database) StockSchemas(ctx context.Context, source string) (tables map[schema.Name]*schema.Table, err error) {
	err = d.use(ctx, func(db *dbconn.TargetDB) error {
		stock, err := checkpoint.Tables{MetaSchema: d.subtask.MetaSchema, Task: d.subtask.Name, Source: source}.ReadStock(ctx, db)
		if err != nil || stock == nil {
			return err
		}
		tables = map[schema.Name]*schema.Table{}
		for name, shard := range stock.Shards {
			tables[name] = shard.Table
		}
		return nil
	})
	return tables, err
}

func (d *database) withJournal(ctx context.Context, table schema.Name, work func(*journal.Journal) error) error {
	return d.use(ctx, func(db *dbconn.TargetDB) (err error) {
		d.mu.Lock()
		j := d.journals[table]
		d.mu.Unlock()
		if j == nil {
			if j, err = journal.Open(ctx, db, d.journalOptions(table)); err != nil {
				return err
			}
		}
		err = work(j)
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.journals[table] = j; err != nil {
			delete(d.journals, table)
		}
		return err
	})
}

func (d *database) journalOptions(table schema.Name) journal.Options {
	return journal.Options{
		MetaSchema: d.subtask.MetaSchema, Task: d.subtask.Name, Scope: table.String(), Owner: d.options.Store.Check, Logger: d.options.Logger,
		Loose: d.subtask.CollationCompatible != "strict",
	}
}

func (d *database) Run(ctx context.Context, table schema.Name, id string, statements []journal.Statement, failed func(error)) error {
	return d.withJournal(ctx, table, func(j *journal.Journal) error { return j.RunObserved(ctx, id, statements, failed) })
}

func (d *database) Abandon(ctx context.Context, table schema.Name, id string) (done int, err error) {
	err = d.use(ctx, func(db *dbconn.TargetDB) error {
		// A deposed leader must not disturb its successor's attempt.
		if err := d.options.Store.Check(ctx); err != nil {
			return err
		}
		done, err = journal.Abandon(ctx, db, d.journalOptions(table), id)
		return err
	})
	return done, err
}

func (d *database) Forget(ctx context.Context, table schema.Name, id string) error {
	return d.withJournal(ctx, table, func(j *journal.Journal) error { return j.Forget(ctx, id) })
}

func (d *database) Revoke(ctx context.Context) error {
	return d.use(ctx, func(db *dbconn.TargetDB) error {
		// A deposed leader must not keep interrupting the workers.
		if err := d.options.Store.Check(ctx); err != nil {
			return err
		}
		return apply.Revoke(ctx, db, d.subtask.MetaSchema, d.subtask.Name)
	})
}

func (d *database) Trouble() error {
	if err := d.trouble.Load(); err != nil {
		return *err
	}
	return nil
}

func (d *database) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	if db := d.db; db != nil {
		// Closing waits for queries under way, which a hung target would not end.
		go func() { _ = db.Close() }()
	}
}
