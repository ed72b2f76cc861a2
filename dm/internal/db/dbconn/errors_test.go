package dbconn_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"syscall"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
)

func TestTransient(t *testing.T) {
	for err, want := range map[error]bool{
		driver.ErrBadConn:    true,
		mysql.ErrInvalidConn: true,
		&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}: true,
		&mysql.MySQLError{Number: 1213}:                     true,
		&mysql.MySQLError{Number: 9007}:                     true,
		&mysql.MySQLError{Number: 1030, Message: "Got error 28 - 'No space left on device' from storage engine"}: true,
		&mysql.MySQLError{Number: 1105, Message: "tikv disk full"}:                                               true,
		&mysql.MySQLError{Number: 1105, Message: "unsupported"}:                                                  false,

		&mysql.MySQLError{Number: 1062}:                 false,
		&mysql.MySQLError{Number: 1045}:                 false,
		&net.OpError{Op: "dial", Err: context.Canceled}: false,
		context.Canceled:                                false,
		errors.New("other"):                             false,
	} {
		require.Equal(t, want, dbconn.Transient(err), "%v", err)
		require.Equal(t, want, dbconn.Transient(dbconn.Explain(dmerr.Target, config.DB{}, fmt.Errorf("wrapped: %w", err))), "%v", err)
	}
	for _, code := range []uint16{1290, 1836, 8175, 8176, 8229, 9006, 9008, 9010, 9011} {
		require.True(t, dbconn.Transient(&mysql.MySQLError{Number: code}), code)
	}
	require.False(t, dbconn.Transient(nil))
	require.NoError(t, dbconn.Explain(dmerr.Target, config.DB{}, nil))
}
