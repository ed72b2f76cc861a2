package dbconn

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"time"
)

// session is a connection as its server knows it.
type session struct{ server, id string }

// sighting is one reading of a server's process list.
type sighting struct {
	at time.Time
	// server is empty if it answered, but would not show the list.
	server string
	busy   map[string]bool
}

// rulesOut reports whether the session is known to have no request under way. Behind a load
// balancer the list may be another server's, which says nothing.
func (s sighting) rulesOut(of session) bool { return s.server == of.server && !s.busy[of.id] }

// look reads the process list, in which every user sees its own sessions.
func (p *pool) look() (seen sighting, answered bool) {
	ctx, cancel := context.WithTimeout(context.Background(), 4*quietWait)
	defer cancel()
	c, err := p.connect(ctx)
	if err != nil {
		return sighting{at: time.Now()}, Code(err) != 0
	}
	defer func() { _ = c.Close() }()
	const id, command, state = 0, 4, 6
	busy := map[string]bool{}
	err = c.each(ctx, "SHOW PROCESSLIST", state+1, func(cells []string) {
		// A server that is stuck sending what we do not receive is not at work.
		busy[cells[id]] = cells[command] != "Sleep" && cells[state] != "Sending to client" && cells[state] != "Writing to net"
	})
	if err != nil {
		return sighting{at: time.Now()}, Code(err) != 0
	}
	return sighting{at: time.Now(), server: c.session.server, busy: busy}, true
}

func (c *conn) identify(ctx context.Context) (s session, err error) {
	err = c.each(ctx, "SELECT CONCAT(@@hostname, ':', @@port), CONNECTION_ID()", 2, func(cells []string) {
		s = session{server: cells[0], id: cells[1]}
	})
	return s, err
}

// each passes the first columns of a query's rows, as text, to visit.
func (c *conn) each(ctx context.Context, query string, columns int, visit func([]string)) error {
	rows, err := c.QueryContext(ctx, query, nil)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	values, cells := make([]driver.Value, len(rows.Columns())), make([]string, columns)
	for {
		if err := rows.Next(values); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for i, value := range values[:min(len(values), columns)] {
			if text, ok := value.([]byte); ok {
				value = string(text)
			}
			cells[i] = fmt.Sprint(value)
		}
		visit(cells)
	}
}
