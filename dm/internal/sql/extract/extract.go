// Package extract adds to a shard the columns that a route fills from its name.
package extract

import (
	"maps"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/pingcap/tidb/pkg/parser/mysql"

	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// nameLength holds any name of a table, a database or a source.
const nameLength = 64

// Constants are the values that a route adds to each row of a shard.
type Constants row.Row

// With returns a shard's definition with a column for each constant, and their values in that
// order. A column is as the target has it, if that suits the value; actual may be nil.
func With(shard, actual *schema.Table, constants map[string]string) (*schema.Table, Constants) {
	if len(constants) == 0 {
		return shard, nil
	}
	wider, values := shard.Clone(), Constants{}
	for _, name := range slices.Sorted(maps.Keys(constants)) {
		if shard.Column(name) >= 0 {
			continue // The shard's own column is not overwritten.
		}
		column := schema.Column{Name: name, Type: schema.Type{Code: mysql.TypeVarchar, Length: nameLength}, Collation: "utf8mb4_bin"}
		value := row.Value{Kind: row.Text, Text: constants[name]}
		if actual != nil && actual.Column(name) >= 0 {
			own := actual.Columns[actual.Column(name)]
			if n, err := strconv.ParseInt(value.Text, 10, 64); err == nil && mysql.IsIntegerType(own.Type.Code) {
				column.Type, column.Collation, value = own.Type, "", row.Value{Kind: row.Number, Text: strconv.FormatInt(n, 10)}
			} else if column.Type.Length = max(utf8.RuneCountInString(value.Text), 1); len(value.Text) <= column.Type.Length {
				column.Collation = "ascii_bin"
			}
		}
		wider.Columns, values = append(wider.Columns, column), append(values, value)
	}
	return wider, values
}

// Keyed returns the target that takes every shard's rows whatever their keys: each unique
// index also has the constants' columns.
func Keyed(shard *schema.Table, constants map[string]string) *schema.Table {
	target, _ := With(shard, nil, constants)
	if target == shard {
		return shard
	}
	for i, index := range target.Indexes {
		for _, added := range target.Columns[len(shard.Columns):] {
			if index.Kind == schema.PrimaryKey || index.Kind == schema.UniqueIndex {
				target.Indexes[i].Parts = append(slices.Clip(target.Indexes[i].Parts), schema.IndexPart{Column: added.Name})
			}
		}
	}
	return target
}

// Add returns a change whose rows end with the constants.
func (c Constants) Add(change row.Change) row.Change {
	if len(c) > 0 && change.Before != nil {
		change.Before = append(slices.Clip(change.Before), c...)
	}
	if len(c) > 0 && change.After != nil {
		change.After = append(slices.Clip(change.After), c...)
	}
	return change
}
