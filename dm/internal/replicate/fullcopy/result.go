package fullcopy

import (
	"bytes"
	"compress/gzip"
	"encoding/json"

	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Result is the upstream as the copy saw it.
type Result struct {
	// At is where the binlog takes over. It is zero if task-mode is full and the server has no binlog.
	At binlog.Location
	// Tables holds each copied table's definition at that point. Equal definitions share a pointer.
	Tables map[schema.Name]*schema.Table
	// Databases holds the collation of each wanted database.
	Databases map[string]string
}

// catalog is the stored form of a Result, and the head of a manifest.
type catalog struct {
	At          binlog.Location   `json:"at"`
	Databases   map[string]string `json:"databases"`
	Definitions []*schema.Table   `json:"definitions"`
	Tables      []table           `json:"tables"`
}

// table is a copied table.
type table struct {
	Name   schema.Name `json:"name"`
	Target schema.Name `json:"target"`
	// Definition is an index into the catalog's Definitions.
	Definition int `json:"definition"`
}

func (c *catalog) pack() ([]byte, error) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if err := json.NewEncoder(w).Encode(c); err != nil {
		return nil, err
	}
	err := w.Close()
	return packed.Bytes(), err
}

func unpack(packed []byte) (*catalog, error) {
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	var c catalog
	return &c, json.NewDecoder(r).Decode(&c)
}

func (c *catalog) result() *Result {
	result := &Result{At: c.At, Databases: c.Databases, Tables: make(map[schema.Name]*schema.Table, len(c.Tables))}
	for _, t := range c.Tables {
		result.Tables[t.Name] = c.Definitions[t.Definition]
	}
	return result
}
