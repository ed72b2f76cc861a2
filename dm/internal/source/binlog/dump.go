package binlog

import (
	"bufio"
	"context"
	"database/sql/driver"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	sqldriver "github.com/go-sql-driver/mysql"
	"github.com/google/uuid"

	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/source/binlog/wire"
)

const (
	// heartbeatPeriod keeps an idle server from being taken for a silent link.
	heartbeatPeriod = 3 * time.Second
	readBuffer      = 64 << 10
	// keptBuffer is the largest packet buffer that is kept for the next packet.
	keptBuffer = 1 << 20
)

// Flags of the dump command.
const (
	dumpEndsAtHead = 1
	// dumpAnnotations has MariaDB send every event, since its newer versions give only their sizes.
	dumpAnnotations = 2
)

// errHead is the end of a dump that does not wait for new events.
var errHead = errors.New("end of the binlog")

// replicaIDs holds the ids of this process's dumps. A server ends a dump when another takes its id.
var replicaIDs sync.Map

// claimID reserves preferred if it is free, and otherwise an id far above those that people choose.
func claimID(preferred uint32) uint32 {
	for id := preferred; ; id = rand.Uint32() | 1<<31 {
		if id == 0 {
			continue
		}
		if _, taken := replicaIDs.LoadOrStore(id, struct{}{}); !taken {
			return id
		}
	}
}

// dump gives events as a server sends them.
type dump interface {
	// next returns the next event, which is valid until the next call.
	next() ([]byte, error)
	close()
}

// link is a connection on which the server sends its binlog. The library logs in; the packets are
// read here, into one buffer, because it copies each twice.
type link struct {
	in     *bufio.Reader
	header [4]byte
	packet []byte
	end    func()
}

func (d *link) close() { d.end() }

// startDump asks for the binlog from a location on, until ctx ends.
func (s Source) startDump(ctx context.Context, from Location, preferredID uint32, flags uint16) (dump, error) {
	if s.Relay != nil {
		return s.startRelayed(ctx, from, flags)
	}
	return s.dial(ctx, from, preferredID, flags, "")
}

// dial asks the server, which must have the identity if one is given.
func (s Source) dial(ctx context.Context, from Location, preferredID uint32, flags uint16, identity string) (*link, error) {
	secure, err := dbconn.TLS(s.Config)
	if err != nil {
		return nil, err
	}
	socket, err := dbconn.Dial(ctx, s.Config.Addr())
	if err != nil {
		return nil, s.explain(err)
	}
	id := claimID(preferredID)
	release := sync.OnceFunc(func() {
		_ = socket.Close()
		replicaIDs.Delete(id)
	})
	unwatch := context.AfterFunc(ctx, release)
	d := &link{end: func() { unwatch(); release() }}

	dial := func(context.Context, string, string) (net.Conn, error) { return socket, nil }
	conn, err := client.ConnectWithDialer(ctx, "tcp", s.Config.Addr(), s.Config.User, s.Config.Password, "", dial,
		func(c *client.Conn) error { c.SetTLSConfig(secure); return nil })
	if err == nil && identity != "" {
		err = checkIdentity(conn, identity)
	}
	if err == nil {
		err = requestBinlog(conn, from, id, flags)
	}
	if err != nil {
		d.close()
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, s.explain(driverError(err))
	}
	d.in = bufio.NewReaderSize(conn.Conn.Conn, readBuffer)
	return d, nil
}

// checkIdentity fails as a lost connection does, after which the caller asks anew who the server is.
func checkIdentity(conn *client.Conn, want string) error {
	result, err := conn.Execute(identityQuery(isMariaIdentity(want)))
	if err != nil {
		return err
	}
	if found, err := result.GetString(0, 0); err != nil || found != want {
		return fmt.Errorf("another server than %s has taken the address: %w", want, driver.ErrBadConn)
	}
	return nil
}

func requestBinlog(conn *client.Conn, from Location, id uint32, flags uint16) error {
	// Servers differ in which spelling they read. A checksum of NONE applies only to the made-up
	// first event. The write timeout lets a reader stall behind a slow target.
	setup := fmt.Sprintf("SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', "+
		"@master_heartbeat_period = %[1]d, @source_heartbeat_period = %[1]d, @slave_uuid = '%[2]s', @replica_uuid = '%[2]s', "+
		"@mariadb_slave_capability = 4, SESSION net_write_timeout = 3600", heartbeatPeriod.Nanoseconds(), uuid.NewString())
	if _, err := conn.Execute(setup); err != nil {
		return err
	}
	if flags&dumpEndsAtHead == 0 {
		if err := register(conn, id); err != nil {
			return err
		}
	}
	command := append(make([]byte, 4), mysql.COM_BINLOG_DUMP)
	command = binary.LittleEndian.AppendUint32(command, dumpOffset(from))
	command = binary.LittleEndian.AppendUint16(command, flags)
	command = binary.LittleEndian.AppendUint32(command, id)
	conn.ResetSequence()
	return conn.WritePacket(append(command, from.File...))
}

// register has the server list the dump among its replicas, with no host, user or port.
func register(conn *client.Conn, id uint32) error {
	const unsaid = 3 + 2 + 4 + 4 // three empty strings, the port, a rank and the source's id
	command := binary.LittleEndian.AppendUint32(append(make([]byte, 4), mysql.COM_REGISTER_SLAVE), id)
	conn.ResetSequence()
	if err := conn.WritePacket(append(command, make([]byte, unsaid)...)); err != nil {
		return err
	}
	// A refusal is left to the dump, which needs the same privilege.
	_, err := conn.ReadPacket()
	return err
}

// dumpOffset returns the offset to ask for. The command has 32 bits for it, so a location beyond
// them is reached by reading its file from the start.
func dumpOffset(from Location) uint32 {
	if from.Offset > math.MaxUint32 {
		return firstOffset
	}
	return uint32(from.Offset)
}

func (d *link) next() ([]byte, error) {
	if cap(d.packet) > keptBuffer {
		d.packet = nil
	}
	d.packet = d.packet[:0]
	for size := mysql.MaxPayloadLen; size == mysql.MaxPayloadLen; {
		if _, err := io.ReadFull(d.in, d.header[:]); err != nil {
			return nil, err
		}
		size = int(binary.LittleEndian.Uint32(d.header[:]) & 0xffffff)
		have := len(d.packet)
		if have == mysql.MaxPayloadLen {
			// The event's header has come, so room is made once for all that follows.
			whole := 1 + int(min(parseHeader(d.packet[1:]).size, wire.MaxEventSize))
			d.packet = slices.Grow(d.packet, max(whole-have, 0))
		}
		d.packet = slices.Grow(d.packet, size)[:have+size]
		if _, err := io.ReadFull(d.in, d.packet[have:]); err != nil {
			return nil, err
		}
	}
	const errorHeader = 9 // the marker, the number, '#' and the SQL state
	switch p := d.packet; {
	case len(p) > 0 && p[0] == mysql.OK_HEADER:
		return p[1:], nil
	case len(p) > 0 && p[0] == mysql.EOF_HEADER:
		return nil, errHead
	case len(p) >= errorHeader && p[0] == mysql.ERR_HEADER:
		return nil, &sqldriver.MySQLError{Number: binary.LittleEndian.Uint16(p[1:]), Message: string(p[errorHeader:])}
	}
	return nil, fmt.Errorf("the server sent a packet that is no binlog event: %w", driver.ErrBadConn)
}

// driverError restates an error of the replication library as the SQL driver's, which dbconn knows.
func driverError(err error) error {
	var server *mysql.MyError
	switch {
	case errors.As(err, &server):
		return &sqldriver.MySQLError{Number: server.Code, Message: server.Message}
	case strings.Contains(err.Error(), "does not support TLS"):
		return sqldriver.ErrNoTLS
	case errors.Is(err, mysql.ErrBadConn) && !strings.Contains(err.Error(), "remote error"):
		return fmt.Errorf("%w: %w", driver.ErrBadConn, err)
	}
	return err
}
