package dbconn

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
)

// The pool keeps as many connections as parallel writers use, and lets them go when idle.
const (
	maxIdleConns = 256
	maxIdleTime  = 5 * time.Minute
)

// pool makes the connections of one sql.DB.
//
// A DDL that takes an hour and a dead link look alike on their own connection. So while an answer
// is late, the pool reads the server's process list on a new one: only a request that the server
// is not seen working on runs out of time.
type pool struct {
	driver.Connector
	db   *sql.DB
	kind dmerr.Kind
	cfg  config.DB

	mu      sync.Mutex
	looking bool
	last    sighting
	// lost is the error of a link that fell silent along with the whole server, at lostAt.
	lost   error
	lostAt time.Time
}

type linkKey struct{}

func open(kind dmerr.Kind, cfg config.DB, settings *mysql.Config) (*sql.DB, error) {
	settings.DialFunc = func(ctx context.Context, _, addr string) (net.Conn, error) {
		l, _ := ctx.Value(linkKey{}).(*link)
		return l, l.dial(ctx, addr)
	}
	connector, err := mysql.NewConnector(settings)
	if err != nil {
		return nil, dmerr.BadConfig.Wrap(err, "cannot use the connection settings for %s", settings.Addr).
			Fix("Check host and port.")
	}
	p := &pool{Connector: connector, kind: kind, cfg: cfg}
	p.db = sql.OpenDB(p)
	p.db.SetMaxIdleConns(maxIdleConns)
	p.db.SetConnMaxIdleTime(maxIdleTime)
	return p.db, nil
}

// Connect implements driver.Connector.
func (p *pool) Connect(ctx context.Context) (driver.Conn, error) {
	p.mu.Lock()
	lost, since := p.lost, time.Since(p.lostAt)
	p.mu.Unlock()
	// Whoever tidies up after a silence must not wait as long again before it is reported.
	if since < quietWait {
		return nil, lost
	}
	c, err := p.connect(ctx)
	if err != nil {
		return nil, err
	}
	c.link.working = func(since time.Time) bool { return p.working(c.session, since) }
	return c, nil
}

func (p *pool) connect(ctx context.Context) (*conn, error) {
	c := &conn{pool: p, link: &link{}}
	raw, err := p.Connector.Connect(context.WithValue(ctx, linkKey{}, c.link))
	if refusesLogin(Code(err)) {
		return nil, Explain(p.kind, p.cfg, err)
	}
	if err != nil {
		return nil, c.explain(err)
	}
	var ok bool
	if c.driverConn, ok = raw.(driverConn); !ok {
		return nil, fmt.Errorf("the MySQL driver's %T lacks a method", raw)
	}
	if c.session, err = c.identify(ctx); err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

// working reports whether the server was seen at work for a session since a time, and has it
// looked at again.
func (p *pool) working(s session, since time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.looking {
		p.looking = true
		go func() {
			seen, answered := p.look()
			p.mu.Lock()
			defer p.mu.Unlock()
			if p.looking = false; answered {
				p.last = seen
			}
		}()
	}
	return p.last.at.After(since) && !p.last.rulesOut(s)
}

// silenced drops the idle connections, which have most likely gone the way of the one that failed.
func (p *pool) silenced(err error) {
	p.mu.Lock()
	if time.Since(p.last.at) > quietWaits/2*quietWait {
		p.lost, p.lostAt = err, time.Now()
	}
	p.mu.Unlock()
	p.db.SetMaxIdleConns(0)
	p.db.SetMaxIdleConns(maxIdleConns)
}

// driverConn is what database/sql uses of the driver's connection.
type driverConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
	driver.Pinger
	driver.SessionResetter
	driver.Validator
}

// conn reports a silence as such, where the driver says only "invalid connection".
type conn struct {
	driverConn
	pool    *pool
	link    *link
	session session
}

func (c *conn) explain(err error) error {
	if err == nil {
		return nil
	}
	if silence := c.link.silence.Load(); silence != nil {
		c.pool.silenced(silence)
		return silence
	}
	return err
}

func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	result, err := c.driverConn.ExecContext(ctx, query, args)
	return result, c.explain(err)
}

func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	rows, err := c.driverConn.QueryContext(ctx, query, args)
	return rows, c.explain(err)
}

func (c *conn) Ping(ctx context.Context) error { return c.explain(c.driverConn.Ping(ctx)) }
