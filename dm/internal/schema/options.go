package schema

import "github.com/pingcap/tidb/pkg/parser/ast"

// setOptions applies the table's comment and collation. It comes first, since columns inherit the latter.
func (a *alterer) setOptions(clauses []*ast.AlterTableSpec) {
	var charset, collation string
	for _, clause := range clauses {
		if clause.Tp != ast.AlterTableOption {
			continue
		}
		convert := false
		for _, option := range clause.Options {
			switch option.Tp {
			case ast.TableOptionCharset:
				charset = option.StrValue
				if convert = option.UintValue == ast.TableOptionCharsetWithConvertTo; convert {
					collation = ""
				}
				a.after.Collation = a.defaults.Resolve(charset, collation)
			case ast.TableOptionCollate:
				collation = option.StrValue
				a.after.Collation = a.defaults.Resolve(charset, collation)
			case ast.TableOptionComment:
				a.after.Comment = option.StrValue
			default:
			}
		}
		if convert {
			a.converted = a.after.Collation
		}
	}
	if a.converted != "" {
		for i := range a.after.Columns {
			a.after.Columns[i].convert(a.converted)
		}
	}
}
