// Package shardwire holds what workers and the master tell each other about shard DDL through etcd.
//
// Infos, operations and source tables have stock DM's keys and fields. What our worker and master
// add to them sits under one further field, which stock programs pass over.
package shardwire

import (
	"strconv"

	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Prefixes, each with the parts that follow it.
const (
	SourceTablesPrefix   = store.OptimismPrefix + "source-tables/"   // task, source
	InfoPrefix           = store.OptimismPrefix + "info/"            // task, source, schema, table
	OperationPrefix      = store.OptimismPrefix + "operation/"       // task, source, schema, table
	DroppedColumnsPrefix = store.OptimismPrefix + "dropped-columns/" // lock, column, source, schema, table

	RosterPrefix     = store.OwnPrefix + "roster/"             // task, source
	RosterPagePrefix = store.OwnPrefix + "shard-roster-page/"  // task, source, number
	ReceiptPrefix    = store.OwnPrefix + "shard-roster-reply/" // task, source
)

// InfoKey holds the Info that a shard's worker wants answered.
func InfoKey(task, source string, shard schema.Name) string {
	return store.Key(InfoPrefix, task, source, shard.Schema, shard.Table)
}

// OperationKey holds the Operation that answers it.
func OperationKey(task, source string, shard schema.Name) string {
	return store.Key(OperationPrefix, task, source, shard.Schema, shard.Table)
}

// SourceTablesKey holds SourceTables.
func SourceTablesKey(task, source string) string { return store.Key(SourceTablesPrefix, task, source) }

// RosterKey holds a Roster.
func RosterKey(task, source string) string { return store.Key(RosterPrefix, task, source) }

// RosterPageKey holds a RosterPage.
func RosterPageKey(task, source string, number int) string {
	return store.Key(RosterPagePrefix, task, source, strconv.Itoa(number))
}

// ReceiptKey holds the Roster that the master has enrolled.
func ReceiptKey(task, source string) string { return store.Key(ReceiptPrefix, task, source) }
