// Copyright 2026 PingCAP, Inc.
//
// Licensed under the Apache License, Version 2.0 (the "License");
// you may not use this file except in compliance with the License.
// You may obtain a copy of the License at
//
//     http://www.apache.org/licenses/LICENSE-2.0
//
// Unless required by applicable law or agreed to in writing, software
// distributed under the License is distributed on an "AS IS" BASIS,
// See the License for the specific language governing permissions and
// limitations under the License.

package optimism

import (
	"github.com/pingcap/tidb/pkg/parser"
	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/charset"
	"github.com/pingcap/tidb/pkg/parser/model"
	"github.com/pingcap/tidb/pkg/parser/mysql"
	"github.com/pingcap/tiflow/dm/pkg/log"
	"go.uber.org/zap"
)

type collation struct {
	Charset string `json:"charset"`
	Collate string `json:"collate"`
}

// A waiver lets the shards disagree on one collation. Two collations never join,
// so without it every DDL after a ruling would be taken for a conflict.
type waiver struct {
	// Seen is what the lock is shown for every shard. An exec leaves it alone, so
	// the schemas that the lock already holds stay valid.
	Seen collation `json:"seen"`
	// Target is what the target table really has.
	Target collation `json:"target"`
}

// waivers is keyed by lower-case column name, or by tableDefault.
type waivers map[string]waiver

const tableDefault = ""

// collations lists the default collation of ti and those of its text columns.
func collations(ti *model.TableInfo) map[string]collation {
	all := map[string]collation{tableDefault: {ti.Charset, ti.Collate}}
	for _, col := range ti.Columns {
		if cs := col.GetCharset(); cs != "" && cs != charset.CharsetBin {
			all[col.Name.L] = collation{cs, col.GetCollate()}
		}
	}
	return all
}

// apply returns ti as the lock should see it. It does not change ti itself.
func (w waivers) apply(ti *model.TableInfo) *model.TableInfo {
	if len(w) == 0 {
		return ti
	}
	text := collations(ti)
	seen := ti.Clone()
	if v, ok := w[tableDefault]; ok {
		seen.Charset, seen.Collate = v.Seen.Charset, v.Seen.Collate
	}
	for _, col := range seen.Columns {
		if v, ok := w[col.Name.L]; ok && text[col.Name.L] != (collation{}) {
			col.SetCharset(v.Seen.Charset)
			col.SetCollate(v.Seen.Collate)
		}
	}
	return seen
}

// open starts a waiver, at the collation from before the DDL or, for a new column, at value.
func (w waivers) open(name string, before *model.TableInfo, value collation) {
	if _, ok := w[name]; ok {
		return
	}
	if old, ok := collations(before)[name]; ok {
		value = old
	}
	w[name] = waiver{Seen: value, Target: value}
}

// assigned lists the collations that ddl would set on the target. They are the
// shard's own, except that a column defined with none inherits the target's default.
func (w waivers) assigned(ddl string, before, after *model.TableInfo) map[string]collation {
	old, own := collations(before), collations(after)
	set := map[string]collation{}
	for name, value := range own {
		if old[name] != value {
			set[name] = value
		}
	}
	// The empty DDL of `binlog-schema update` does not parse, and sets nothing.
	stmt, _ := parser.New().ParseOneStmt(ddl, "", "")
	alter, ok := stmt.(*ast.AlterTableStmt)
	if !ok {
		return set
	}
	table, waived := w[tableDefault]
	for _, spec := range alter.Specs {
		for _, opt := range spec.Options {
			if opt.Tp == ast.TableOptionCharset || opt.Tp == ast.TableOptionCollate {
				set[tableDefault] = own[tableDefault]
			}
		}
		for _, def := range spec.NewColumns {
			name := def.Name.Name.L
			value, text := own[name]
			if !text || def.Tp == nil {
				continue
			}
			if waived && inherits(def) {
				value = table.Target
				if first, ok := w[name]; ok && spec.Tp == ast.AlterTableAddColumns {
					value = first.Target // another shard has added the column already
				}
			}
			set[name] = value
		}
	}
	return set
}

// inherits reports whether a column takes the default collation of its table.
func inherits(def *ast.ColumnDef) bool {
	for _, opt := range def.Options {
		if opt.Tp == ast.ColumnOptionCollate {
			return false
		}
	}
	return def.Tp.GetCharset() == "" && def.Tp.GetCollate() == "" && !mysql.HasBinaryFlag(def.Tp.GetFlag())
}

// View returns info as the lock should see it: a waived collation changes only
// where the DDLs would change it on the target. The waivers move along with the
// DDLs, so save the set afterwards only if the lock lets them through.
func (rs *RulingSet) View(info Info) Info {
	w := rs.Waivers
	if len(w) == 0 {
		return info
	}
	before, afters := info.TableInfoBefore, info.TableInfosAfter
	info.TableInfoBefore, info.TableInfosAfter = w.apply(before), nil
	for i, after := range afters {
		own := collations(after)
		for name, value := range w.assigned(info.DDLs[i], before, after) {
			if value != own[name] {
				w.open(name, before, value)
			}
			v, ok := w[name]
			switch {
			case !ok || value == v.Target:
			case value == v.Seen: // a change on the target must look like one to the lock
				w[name] = waiver{Seen: v.Target, Target: value}
			default:
				w[name] = waiver{Seen: value, Target: value}
			}
		}
		info.TableInfosAfter = append(info.TableInfosAfter, w.apply(after))
		before = after
	}
	return info
}

// waived returns a schema from the checkpoint table as the lock should see it.
func (l *Lock) waived(ti *model.TableInfo) *model.TableInfo {
	if l.downstreamMeta.rulings == nil {
		return ti
	}
	rs, err := l.downstreamMeta.rulings.Load(l.cli, l.Task, l.ID)
	if err != nil {
		log.L().Error("fail to read the waivers; shards that they cover may conflict", zap.String("lock", l.ID), log.ShortError(err))
		return ti
	}
	return rs.Waivers.apply(ti)
}
