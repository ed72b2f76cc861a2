package syntax

import (
	"slices"
	"strings"
)

// Option is one option of a table, a partition or a database.
type Option struct {
	// Name is in upper case, without a leading DEFAULT.
	Name  string
	Value Tokens
}

// optionNames are those that may go without an equals sign. Any other word is an option only before one.
var optionNames = append([]string{
	"CHARACTER SET", "CHAR SET", "DATA DIRECTORY", "INDEX DIRECTORY", "STORAGE ENGINE", "READ ONLY",
}, strings.Fields(`AUTOEXTEND_SIZE AUTO_INCREMENT AVG_ROW_LENGTH CHARSET CHECKSUM COLLATE COMMENT COMPRESSION
	CONNECTION DELAY_KEY_WRITE ENCRYPTION ENGINE ENGINE_ATTRIBUTE INSERT_METHOD KEY_BLOCK_SIZE MAX_ROWS MIN_ROWS
	NODEGROUP PACK_KEYS PAGE_CHECKSUM PASSWORD ROW_FORMAT SECONDARY_ENGINE SECONDARY_ENGINE_ATTRIBUTE SEQUENCE
	STATS_AUTO_RECALC STATS_PERSISTENT STATS_SAMPLE_PAGES STORAGE TABLESPACE TABLE_CHECKSUM TRANSACTIONAL UNION`)...)

// TakeOption removes and returns a leading option, with any comma before it.
func (ts *Tokens) TakeOption() (Option, bool) {
	rest := *ts
	rest.Take(",")
	rest.Take("DEFAULT")
	var name string
	if at := slices.IndexFunc(optionNames, func(n string) bool { return rest.Take(n) }); at >= 0 {
		name = optionNames[at]
		rest.Take("=")
	} else if name = strings.ToUpper(rest.TakeIdentifier()); !isWord(name) || name == "ALGORITHM" || name == "LOCK" || !rest.Take("=") {
		return Option{}, false
	}
	if len(rest) == 0 || rest[0].Kind == Symbol && !rest.At(0, "(") {
		return Option{}, false
	}
	end := rest.Next(0)
	if rest[0].Kind == Word && end < len(rest) && rest[end].Kind == Text {
		end++ // a string after its character set
	}
	*ts = rest[end:]
	return Option{Name: name, Value: rest[:end]}, true
}

// TakeOptions removes and returns all leading options.
func (ts *Tokens) TakeOptions() (options []Option) {
	for option, ok := ts.TakeOption(); ok; option, ok = ts.TakeOption() {
		options = append(options, option)
	}
	return options
}

// Collates reports whether the option gives a character set or a collation.
func (o Option) Collates() bool {
	return slices.Contains([]string{"CHARACTER SET", "CHAR SET", "CHARSET", "COLLATE"}, o.Name)
}

// Stores reports whether the option only says how a server keeps the rows.
func (o Option) Stores() bool {
	return !o.Collates() && o.Name != "COMMENT" && o.Name != "AUTO_INCREMENT"
}

// Tokens returns the option as every server reads it.
func (o Option) Tokens() Tokens {
	name := words(o.Name + " =")
	if o.Name == "STORAGE" {
		name = name[:1]
	}
	return slices.Concat(name, o.Value.spaced())
}

// adaptOptions adapts the table options that ts starts with, and what follows them.
func adaptOptions(ts Tokens) Tokens {
	var out Tokens
	for _, o := range ts.TakeOptions() {
		switch {
		case o.Name == "CONNECTION" || o.Name == "PASSWORD":
			// These hold the upstream's own credentials.
		case o.Collates() && o.Value.At(0, "DEFAULT"):
			if o.Name != "COLLATE" {
				out = append(out, words("CHARACTER SET = "+Quote(DatabaseCharset))...)
			}
		case o.Stores() && o.Name != "ENGINE":
			out = append(out, words("CONNECTION")[0], maskText(o.Tokens().String()))
		default:
			out = append(out, o.Tokens()...)
		}
	}
	return append(out, adaptPartitions(ts.spaced())...)
}

// adaptPartitions leaves each partition only the options that every server has.
func adaptPartitions(ts Tokens) Tokens {
	return WithoutPartitionOptions(ts, func(o Option) bool {
		return !slices.Contains([]string{"COMMENT", "ENGINE", "MAX_ROWS", "MIN_ROWS", "TABLESPACE", "DATA DIRECTORY", "INDEX DIRECTORY"}, o.Name)
	})
}

// WithoutPartitionOptions removes some options from the definitions of partitions and subpartitions.
func WithoutPartitionOptions(ts Tokens, unwanted func(Option) bool) Tokens {
	var out Tokens
	for len(ts) > 0 {
		defines := out.At(len(out)-1, "(", ",") && ts.At(0, "PARTITION", "SUBPARTITION") && len(ts) > 1
		if !defines {
			out, ts = append(out, ts[0]), ts[1:]
			continue
		}
		rest := ts[2:]
		if rest.Take("VALUES LESS THAN", "VALUES IN") {
			rest = rest[rest.Next(0):]
		}
		out, ts = append(out, ts.before(rest)...), rest
		for !ts.At(0, ",") {
			option, ok := ts.TakeOption()
			if !ok {
				break
			}
			if !unwanted(option) {
				out = append(out, option.Tokens()...)
			}
		}
	}
	return out
}
