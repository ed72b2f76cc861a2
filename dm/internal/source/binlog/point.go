// Package binlog reads a MySQL or MariaDB binary log as row changes and statements.
package binlog

import "cmp"

// Point names one row or statement of a source's binlog, the same on every reading. Its JSON is a
// stored format.
type Point struct {
	// Era counts the servers that the source has been read from: file positions restart with each.
	Era uint32 `json:"era,omitempty"`
	// File is the number that ends the binlog file's name.
	File uint32 `json:"file"`
	// Txn is the offset at which the transaction starts.
	Txn uint64 `json:"txn"`
	// Event counts the transaction's row events and statements, from 1.
	Event uint32 `json:"event,omitempty"`
	// Row counts the event's rows, or the tables that the statement names, from 0.
	Row uint32 `json:"row,omitempty"`
}

// Compare orders two points as the binlog does.
func (p Point) Compare(q Point) int {
	switch {
	case p.Era != q.Era:
		return cmp.Compare(p.Era, q.Era)
	case p.File != q.File:
		return cmp.Compare(p.File, q.File)
	case p.Txn != q.Txn:
		return cmp.Compare(p.Txn, q.Txn)
	case p.Event != q.Event:
		return cmp.Compare(p.Event, q.Event)
	}
	return cmp.Compare(p.Row, q.Row)
}

// Before reports whether p comes before q.
func (p Point) Before(q Point) bool { return p.Compare(q) < 0 }

// Start returns the point at which p's transaction starts.
func (p Point) Start() Point { return Point{Era: p.Era, File: p.File, Txn: p.Txn} }
