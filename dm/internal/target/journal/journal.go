// Package journal runs DDL on the target so that each statement takes effect once, through crashes,
// lost connections and changes of the runner.
//
// The statements are stored before any runs. Each then travels in one packet with the claim of its
// step before it and the record of its end after it. A claim without that record is looked into.
package journal

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Options configures a Journal.
type Options struct {
	MetaSchema, Task string
	// Scope is a source or a lock. It has one runner at a time, and ids of its own.
	Scope string
	// Owner fails unless the caller is still the scope's runner.
	Owner func(context.Context) error
	// Loose lets a collation that the target lacks be replaced.
	Loose  bool
	Logger *zap.Logger
}

// Statement is one DDL statement. Its JSON is a stored format.
type Statement struct {
	SQL string `json:"sql"`
	// Touches lists the tables and databases whose definition or existence it may change.
	Touches []schema.Name  `json:"touches,omitempty"`
	Session schema.Session `json:"session,omitzero"`
	// OnTiDB, if it is set, is what a TiDB runs in place of SQL.
	OnTiDB []string `json:"-"`
	// Continues marks a stored statement that stands for the same one of the caller's as the one before it.
	Continues bool `json:"continues,omitempty"`
}

// Altering returns the statements of a difference between two definitions of a table.
func Altering(table schema.Name, diff []schema.Statement) []Statement {
	statements := make([]Statement, len(diff))
	for i, s := range diff {
		statements[i] = Statement{SQL: s.SQL, Touches: []schema.Name{table}, Session: s.Session, OnTiDB: s.OnTiDB}
	}
	return statements
}

// Refusal is a statement that the target refused. Those before it have run.
type Refusal struct {
	Index int
	SQL   string
	Err   error
}

func (r *Refusal) Error() string { return fmt.Sprintf("the target refused %s: %v", r.SQL, r.Err) }

func (r *Refusal) Unwrap() error { return r.Err }

// Journal is one scope's rows of <task>_ddl_journal. It is safe for concurrent use with different ids.
type Journal struct {
	db     *dbconn.TargetDB
	table  schema.Name
	scope  string
	token  string
	loose  bool
	logger *zap.Logger

	mu      sync.Mutex
	waiting map[string]string
}

// Open claims the scope. From then on no earlier runner can start a statement.
func Open(ctx context.Context, db *dbconn.TargetDB, o Options) (*Journal, error) {
	j := newJournal(db, o)
	if err := j.claim(ctx, o.Owner); err != nil {
		return nil, j.explain(err)
	}
	return j, nil
}

func newJournal(db *dbconn.TargetDB, o Options) *Journal {
	return &Journal{
		db: db, table: schema.Name{Schema: o.MetaSchema, Table: o.Task + "_ddl_journal"},
		scope: o.Scope, loose: o.Loose, logger: cmp.Or(o.Logger, zap.NewNop()), waiting: map[string]string{},
	}
}

// Run makes each statement take effect once, however often id is run; the statements of its first
// run win. It waits out lost connections and an earlier runner's statement until ctx ends.
// After a *Refusal of the first statement the id is forgotten, so that it can be planned anew. After
// one of a later statement, the next Run goes on with that statement.
func (j *Journal) Run(ctx context.Context, id string, statements []Statement) error {
	return j.RunObserved(ctx, id, statements, func(error) {})
}

// RunObserved is Run, and tells failed of each error that it goes on after.
func (j *Journal) RunObserved(ctx context.Context, id string, statements []Statement, failed func(error)) error {
	defer j.wait(id, "")
	policy := backoff.NewExponentialBackOff()
	policy.InitialInterval, policy.MaxInterval, policy.MaxElapsedTime = 20*time.Millisecond, 2*time.Second, 0
	err := backoff.Retry(func() error {
		err := j.advance(ctx, id, statements)
		var refusal *Refusal
		if errors.As(err, &refusal) || !errors.Is(err, errRunning) && !errors.Is(err, errOvertaken) && !dbconn.Transient(err) {
			return backoff.Permanent(err)
		}
		j.wait(id, err.Error())
		failed(err)
		return err
	}, backoff.WithContext(policy, ctx))
	if err != nil && ctx.Err() != nil && !errors.As(err, new(*Refusal)) {
		return ctx.Err()
	}
	return j.explain(err)
}

// Forget drops the ids' entries. The caller must never run those ids again with the same meaning.
func (j *Journal) Forget(ctx context.Context, ids ...string) error {
	const chunk = 500
	for some := range slices.Chunk(ids, chunk) {
		keys := make([]string, len(some))
		for i, id := range some {
			keys[i] = digest(id)
		}
		if err := fence.Retry(ctx, func() error { return j.remove(ctx, "entry IN ("+strings.Join(keys, ",")+")") }); err != nil {
			return j.explain(err)
		}
	}
	return nil
}

// Retrying says why calls of Run are waiting, or returns "" if none is.
func (j *Journal) Retrying() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	reasons := make([]string, 0, len(j.waiting))
	for _, reason := range j.waiting {
		reasons = append(reasons, reason)
	}
	slices.Sort(reasons)
	return strings.Join(slices.Compact(reasons), "; ")
}

func (j *Journal) wait(id, reason string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if reason == "" {
		delete(j.waiting, id)
	} else if j.waiting[id] != reason {
		j.waiting[id] = reason
		j.logger.Info("a DDL waits", zap.String("scope", j.scope), zap.String("id", id), zap.String("reason", reason))
	}
}

// digest returns the literal of a name's key, since names can be longer than an index allows.
func digest(name string) string { return fmt.Sprintf("'%x'", sha256.Sum256([]byte(name))) }

// explain classifies an error of the bookkeeping, unless it has a kind already.
func (j *Journal) explain(err error) error {
	if err == nil || errors.As(err, new(*Refusal)) || errors.As(err, new(*dmerr.Error)) || errors.Is(err, context.Canceled) {
		return err
	}
	return dmerr.Target.Wrap(err, "cannot keep the DDL journal %s", j.table).
		Fix("Check that the target is up and that its user may create and write tables in the meta schema, then run `dmctl resume-task`.")
}
