// Package syntax holds the program's one SQL tokeniser and its one way to quote, and fits the DDL of
// MySQL and MariaDB to TiDB's parser.
//
// That parser alone is not enough, because it is made for what TiDB runs, not for what a binlog holds:
//   - It lacks much of the servers' grammar: spatial and VECTOR types, invisible columns, most default
//     expressions, JSON_VALUE, many table options and nearly all that is MariaDB's own.
//   - It reserves words that those servers take as names, and ignores MariaDB's versioned comments.
//   - It prints some trees with another meaning than they were written with.
//   - It sets no bound on its input, and panics on some of it.
//
// So a statement is first split into tokens under its own SQL mode. Syntax that the parser lacks is
// then either respelled, or masked as a name or a string that it takes, and Print undoes the masks.
// The parser still reads all types, expressions and partitionings, which are the bulk of the grammar.
package syntax
