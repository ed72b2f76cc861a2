//go:build integration

package fidelity_test

import "strings"

// grammar follows the manual's CREATE TABLE, ALTER TABLE and partitioning, with what MariaDB adds.
// It knows nothing of versions or of what is valid: a statement that the upstream refuses is drawn again.
// <rule> stands for one of the rule's alternatives, and [text] is there one time in four.
// draw.name supplies the rules that depend on the table. § is a backtick.
var grammar = rules(`
create: CREATE TABLE [IF NOT EXISTS] <table> (<keyed columns>, <new column>[, <new column>][, <new column>][, <constraint>][, <constraint>]) [<table option>][ <table option>]
keyed columns: id INT PRIMARY KEY, <some> | id INT NOT NULL, <some>, PRIMARY KEY (id) | id BIGINT UNSIGNED AUTO_INCREMENT KEY, <some>
	| id SERIAL, <some> | id INT, <some> | id INT NOT NULL UNIQUE, <some> | id VARCHAR(30), <some>, PRIMARY KEY (id)
	| id INT, <some>, PRIMARY KEY (n, id) | id INT PRIMARY KEY, <some>, KEY by_s (s), KEY by_n (n, s)
some: n INT, s VARCHAR(40) | n INT NOT NULL DEFAULT 0, s VARCHAR(40) NOT NULL DEFAULT <text>, at TIMESTAMP NULL
	| s CHAR(20), n SMALLINT, at DATETIME

change: <alter> | <alter> | <alter> | <alter> | <alter> | <alter> | <alter> | <alter> | <alter> | <alter> | <other statement>
alter: ALTER TABLE <table> <clause>[, <clause>][<manner>] | ALTER TABLE <table> <clause>[<manner>]
	| <remark> alter table <table> <remark> <clause>
remark: /* ; ' " */ | /* DROP TABLE t */ | /*!999999 nothing */ | /**/ | ⏎ | -- it's⏎ | # "⏎
manner: , ALGORITHM = COPY | , ALGORITHM = INPLACE | , ALGORITHM INSTANT | , ALGORITHM DEFAULT | , LOCK = SHARED | , LOCK NONE | , LOCK = EXCLUSIVE
other statement: CREATE [UNIQUE] INDEX <new name> [USING BTREE] ON <table> (<key parts>) [<index option>] [ALGORITHM = COPY]
	| DROP INDEX <index> ON <table> [LOCK = DEFAULT] | TRUNCATE [TABLE] <table> | OPTIMIZE TABLE <table> | ANALYZE TABLE <table>
	| RENAME TABLE <table> TO <renamed table> | ALTER TABLE <table> [<clause>, ]RENAME [TO] <renamed table>
	| CREATE TABLE <copied table> LIKE <table> | CREATE TABLE <copied table> (LIKE <table>) | CREATE TABLE <copied table> [AS] SELECT * FROM <table>
	| ALTER IGNORE TABLE <table> ADD UNIQUE (<column>) | ALTER ONLINE TABLE <table> [NOWAIT] <clause> | CREATE OR REPLACE TABLE <table> (<keyed columns>)
clause: <column clause> | <column clause> | <column clause> | <column clause> | <key clause> | <key clause> | <table clause>
column clause: ADD [COLUMN] <new column> [<place>] | ADD <new column> [<place>] | ADD <new column> | ADD [COLUMN] (<new column>, <new column>)
	| ADD <new name> <generated> [<place>] | DROP [COLUMN] <column> | DROP <column> | MODIFY [COLUMN] <column> <definition> [<place>]
	| <retyped> | <retyped> | CHANGE [COLUMN] <column> <new name> <definition> [<place>] | CHANGE <column and new name and type> [<attribute>] [<place>]
	| RENAME COLUMN <column> TO <new name> | ALTER [COLUMN] <column> SET DEFAULT <any constant> | ALTER <column> DROP DEFAULT
	| ALTER <column> SET DEFAULT (<any constant>) | ALTER <column> SET DEFAULT /*M!100200 (<any constant>) */
	| ALTER COLUMN <column> SET <visibility> | ADD /*!50100 <new column> */
	| ADD IF NOT EXISTS <new column> | DROP COLUMN IF EXISTS <column> | ADD <new name> INT /*M!100100 NOT NULL DEFAULT 7 */
retyped: MODIFY <column and type> [<attribute>] [<place>] | MODIFY <column and type> <attribute> | MODIFY <column and type> DEFAULT <any constant>
key clause: ADD <constraint> | ADD <constraint> | ADD <constraint> | DROP INDEX <index> | DROP KEY <index> | RENAME INDEX <index> TO <new name>
	| ALTER INDEX <index> <visibility> | ALTER INDEX <index> [NOT] IGNORED | <rare key clause>
rare key clause: DROP PRIMARY KEY | DROP PRIMARY KEY, ADD PRIMARY KEY (<key parts>) | DROP FOREIGN KEY <constraint name> | DROP CHECK <constraint name>
	| DROP CONSTRAINT <constraint name> | ALTER CHECK <constraint name> [NOT] ENFORCED | DISABLE KEYS | ENABLE KEYS | ADD INDEX IF NOT EXISTS <new name> (<column>)
table clause: <table option> | <table option> | <table option> <table option> | CONVERT TO CHARACTER SET <charset> | FORCE | ORDER BY <column> [DESC]
	| [DEFAULT] CHARACTER SET <charset> | [DEFAULT] COLLATE <collation> | CONVERT TO CHARSET utf8mb4 COLLATE <collation> | WITH VALIDATION
place: FIRST | AFTER <column>
visibility: VISIBLE | INVISIBLE

constraint: INDEX [<new name>] (<key parts>) [<index option>] | KEY <new name> [USING BTREE] (<key parts>) [<index option>] | KEY (<key parts>)
	| UNIQUE [KEY] [<new name>] (<key parts>) [<index option>] | CONSTRAINT <new name> UNIQUE INDEX (<key parts>) | <rare constraint> | <rare constraint>
rare constraint: [CONSTRAINT] PRIMARY KEY (<key parts>) | FULLTEXT [KEY] [<new name>] (<column>) | SPATIAL KEY (<column>) | KEY <new name> ((<expression>))
	| [CONSTRAINT <new constraint>] CHECK (<condition>) [[NOT] ENFORCED] | CONSTRAINT <new constraint> CHECK (<condition>)
	| [CONSTRAINT <new constraint>] FOREIGN KEY [<new name>] (n) REFERENCES parent (id) [ON DELETE <action>] [ON UPDATE <action>]
	| CONSTRAINT <new constraint> FOREIGN KEY (<column>) REFERENCES parent (id)
key parts: <key part>[, <key part>] | <key part>, <key part>
key part: <column> | <column> | <column> | <column> ASC | <column> DESC | <column>(3)
index option: COMMENT <text> | USING BTREE | USING HASH | KEY_BLOCK_SIZE = 8 | <visibility> | ENGINE_ATTRIBUTE = ''
action: RESTRICT | CASCADE | SET NULL | NO ACTION
condition: <column> IS NOT NULL | n <> 12345 | n > -1 | CHAR_LENGTH(s) < 30 | s <> <text> | n BETWEEN -5 AND 5 OR s IS NULL
table option: ENGINE [=] InnoDB | ENGINE = MyISAM | AUTO_INCREMENT [=] 1000 | AVG_ROW_LENGTH = 100 | CHECKSUM = 1 | COMMENT [=] <text> | COMMENT <text>
	| COMPRESSION = 'none' | CONNECTION = 'c' | DELAY_KEY_WRITE = 1 | ENCRYPTION = 'N' | INSERT_METHOD = NO | KEY_BLOCK_SIZE = 8 | MAX_ROWS = 1000
	| MIN_ROWS = 1 | PACK_KEYS = DEFAULT | PASSWORD = 'p' | ROW_FORMAT = DYNAMIC | ROW_FORMAT = COMPACT | ROW_FORMAT = REDUNDANT | ROW_FORMAT = DEFAULT
	| STATS_AUTO_RECALC = 0 | STATS_PERSISTENT = DEFAULT | STATS_SAMPLE_PAGES = 10 | AUTOEXTEND_SIZE = 4M | SECONDARY_ENGINE = NULL
	| SECONDARY_ENGINE_ATTRIBUTE = '{}' | TABLESPACE innodb_file_per_table | STORAGE DISK | PAGE_COMPRESSED = 0 | PAGE_CHECKSUM = 1
	| [DEFAULT] CHARSET [=] <charset> | [DEFAULT] COLLATE [=] <collation> | CHARSET utf8mb4 COLLATE <collation>
charset: utf8mb4 | utf8mb4 | utf8mb4 | utf8 | utf8mb3 | latin1 | ascii | binary | gbk | 'utf8mb4' | <rare charset>
rare charset: utf16 | ucs2 | utf32 | cp1251 | sjis | big5 | gb18030 | latin2
collation: utf8mb4_bin | utf8mb4_general_ci | utf8mb4_unicode_ci | utf8mb4_0900_ai_ci | utf8mb4_unicode_520_ci | utf8_bin | latin1_bin | utf8mb4_uca1400_ai_ci

new column: <new name> <definition>
definition: <typed> [<attribute>] [<attribute>] | <typed> [<attribute>]
typed: <integer> [DEFAULT <number>] | <integer> DEFAULT <number> | <fraction> [DEFAULT <number>] | <fraction> DEFAULT <number>
	| <string> [<string attribute>] [DEFAULT <text>] | <string> [<string attribute>] DEFAULT <text> | <string> | <long> [DEFAULT (<text>)]
	| <bytes> [DEFAULT <any constant>] | <temporal> [DEFAULT <moment>] | <temporal> DEFAULT <moment> | <clock> | <bits> [DEFAULT <bit value>]
	| <labelled> | <labelled> | JSON [DEFAULT <document>] | <rare typed>
rare typed: <spatial> | INT AUTO_INCREMENT UNIQUE | CHAR(36) DEFAULT (UUID()) | DOUBLE DEFAULT (RAND()) | INT DEFAULT (n + 1) | DATE DEFAULT (CURRENT_DATE)
	| INT DEFAULT (1 + 2) | VECTOR(3) | UUID | INET6 | INT REFERENCES parent (id) | INT CHECK (TRUE) | TEXT COMPRESSED
integer: <integer name>[(5)] [<sign>] | BOOL | BOOLEAN
integer name: TINYINT | SMALLINT | MEDIUMINT | INT | INTEGER | BIGINT | INT1 | INT2 | INT3 | INT4 | INT8 | MIDDLEINT
sign: UNSIGNED | UNSIGNED | SIGNED | ZEROFILL
fraction: <fraction name> [<sign>]
fraction name: DECIMAL | DECIMAL(10, 2) | DEC(65, 30) | NUMERIC(20) | FIXED(5, 5) | FLOAT | FLOAT(7, 3) | FLOAT(24) | FLOAT(25) | FLOAT4 | FLOAT8
	| DOUBLE | DOUBLE PRECISION | DOUBLE(20, 5) | REAL
string: CHAR | CHAR(0) | CHAR(20) | CHARACTER(255) | VARCHAR(20) | VARCHAR(64) | VARCHAR(300) | CHARACTER VARYING(30) | NCHAR(20) | NATIONAL VARCHAR(20) | NVARCHAR(30)
string attribute: CHARACTER SET <charset> | CHARSET <charset> | COLLATE <collation> | COLLATE <collation> | BINARY | ASCII | UNICODE | BYTE
long: TINYTEXT | TEXT [<string attribute>] | TEXT(100) | MEDIUMTEXT | LONGTEXT | LONG | LONG VARCHAR | TINYBLOB | BLOB | BLOB(70000) | LONG VARBINARY | LONGBLOB
bytes: BINARY | BINARY(20) | VARBINARY(20) | VARBINARY(300)
temporal: DATE | TIME | TIME(3) | DATETIME | DATETIME(2) | DATETIME(6) | TIMESTAMP | TIMESTAMP NULL | TIMESTAMP(6) NULL | YEAR | YEAR(4)
clock: DATETIME DEFAULT <now> [ON UPDATE <now>] | TIMESTAMP DEFAULT <now> [ON UPDATE <now>] | TIMESTAMP NULL ON UPDATE <now>
	| DATETIME(3) DEFAULT NOW(3) [ON UPDATE CURRENT_TIMESTAMP(3)] | TIMESTAMP(6) DEFAULT CURRENT_TIMESTAMP(6)
now: CURRENT_TIMESTAMP | CURRENT_TIMESTAMP() | NOW() | LOCALTIME | LOCALTIMESTAMP
bits: BIT | BIT(8) | BIT(17) | BIT(64)
labelled: ENUM(<text>, 'x', <text>) [<string attribute>] [DEFAULT 'x'] | SET(<text>, 'x', <text>) [DEFAULT 'x'] | ENUM('2', '1') DEFAULT <label number>
	| SET('a', 'b', 'c') DEFAULT <label set> | ENUM('x', <text>) NOT NULL
label number: 1 | '1' | 2
label set: '' | 'c,a' | 'A' | 5 | 'b,b'
spatial: GEOMETRY | POINT | POINT SRID 0 | LINESTRING | GEOMETRYCOLLECTION
attribute: NOT NULL | NOT NULL | NOT NULL | NULL | COMMENT <text> | COMMENT <text> | <rare attribute>
rare attribute: UNIQUE [KEY] | PRIMARY KEY | <visibility> | COLUMN_FORMAT FIXED | STORAGE DISK | NOT SECONDARY | DEFAULT NULL | SERIAL DEFAULT VALUE
generated: BIGINT [GENERATED ALWAYS] AS (<expression>) <storage> | VARCHAR(100) AS (<text expression>) <storage> [COMMENT <text>] | DATE AS (DATE(at)) <storage>
storage: VIRTUAL | VIRTUAL | VIRTUAL | STORED | PERSISTENT
expression: n + 1 | n DIV 2 | ABS(n) % 7 | CHAR_LENGTH(s) | IF(n > 0, 1, 0) | YEAR(at) | NOT n BETWEEN 1 AND 5 | CRC32(s) | <column> IS NULL
text expression: CONCAT(s, <text>) | UPPER(s) | LEFT(s, 2) | n || 1 | n / 3 | HEX(n) | CASE WHEN n > 0 THEN <text> END | DATE_FORMAT(at, '%M %Y')

any constant: <number> | <number> | <text> | <text> | <moment> | <bit value> | NULL
number: 0 | 1 | -1 | +7 | 127 | '12' | ' 3' | 007 | TRUE | 0x41 | b'11' | 1.5 | 2.5 | -0.5 | .12345 | '1.005' | 1e2 | 1.25E-3 | 16777217 | -0.0 | 4294967295
	| 9223372036854775807 | -9223372036854775808 | 18446744073709551615 | 0.123456789012345678901234567891 | 3.402823e38 | 1.7976931348623157e308
	| 12345678901234567890123456789012345.5 | 0.1000000000000000055511151231257827
text: 'a' | 'B' | '' | ' ' | 'pad  ' | ' lead' | 'it''s' | 'it\'s' | "dq" | '"' | 'a\\b' | '\\' | 'a\nb' | 'a\tb\r' | 'nul\0' | '\Z' | '\%\_' | '%s ?' | '§' | 'a;b' | '-- x' | '/* y */'
	| 'é' | 'ß€' | '中文' | '😀' | 'NULL' | 'CURRENT_TIMESTAMP' | '1' | '0x1' | '(z)' | 'a,b' | 'two' ' parts' | N'né' | _utf8mb4'ü' | _latin1'ü' | _binary'b' | x'c3a9' | 0x61
moment: '2021-05-05' | '2021-05-05 12:00:00' | '2021-5-5 1:2:3' | '1999-12-31 23:59:59.999999' | '2021-05-05T12:00:00' | 20210505 | 20210505120000 | '210505'
	| '0000-00-00' | '2021-00-00' | 0 | '1000-01-01' | '9999-12-31' | '12:34:56' | '-838:59:59' | '1 02:03:04.5' | 123456 | 2155 | '69' | 70
	| DATE '2020-02-29' | TIMESTAMP '2020-02-29 01:02:03' | '2021-05-05 12:00:00+02:00'
bit value: b'0' | b'1' | 0b10100101 | 1 | 0 | x'ff' | x'00' | 'a' | 65536 | 18446744073709551615
document: ('{}') | (JSON_ARRAY()) | (JSON_OBJECT('a', 1)) | NULL

partitioned: CREATE TABLE <table> (id INT NOT NULL, n INT, s VARCHAR(20), at DATE[, KEY (n)]) <partitioning>
	| CREATE TABLE <table> (id INT PRIMARY KEY, n INT, s VARCHAR(20)) [<table option>] <partitioning>
	| CREATE TABLE <table> (id INT PRIMARY KEY, n INT) /*!50100 <partitioning> */
partitioning: PARTITION BY RANGE (id) [<subpartitioning>] (<ranges>) | PARTITION BY RANGE (id) (<ranges>) | PARTITION BY RANGE COLUMNS (id) (<ranges>)
	| PARTITION BY RANGE (YEAR(at)) (PARTITION p0 VALUES LESS THAN (2000), PARTITION p1 VALUES LESS THAN (2030), PARTITION p2 VALUES LESS THAN MAXVALUE)
	| PARTITION BY RANGE COLUMNS (s) (PARTITION p0 VALUES LESS THAN ('B'), PARTITION p1 VALUES LESS THAN ('j'), PARTITION p2 VALUES LESS THAN (MAXVALUE))
	| PARTITION BY RANGE COLUMNS (id, n) (PARTITION p0 VALUES LESS THAN (0, 0), PARTITION p1 VALUES LESS THAN (50, MAXVALUE))
	| PARTITION BY LIST (id % 3) (PARTITION p0 VALUES IN (0, NULL), PARTITION p1 VALUES IN (1, -1) [<partition option>], PARTITION p2 VALUES IN (2))
	| PARTITION BY LIST COLUMNS (n) (PARTITION p0 VALUES IN (0, NULL), PARTITION p1 VALUES IN (1, -1, 2, 42))
	| PARTITION BY [LINEAR] HASH (id) PARTITIONS <count> | PARTITION BY HASH (id DIV 2) (PARTITION p0, PARTITION p1, PARTITION p2 [<partition option>])
	| PARTITION BY [LINEAR] KEY [ALGORITHM = 2] (id) PARTITIONS <count> | PARTITION BY KEY () PARTITIONS <count> | PARTITION BY KEY (s, n) PARTITIONS <count>
subpartitioning: SUBPARTITION BY HASH (id) SUBPARTITIONS 2 | SUBPARTITION BY KEY (id) SUBPARTITIONS 2
ranges: PARTITION p0 VALUES LESS THAN (10) [<partition option>], PARTITION p1 VALUES LESS THAN (5 * 10), PARTITION p2 VALUES LESS THAN (100)[, PARTITION p3 VALUES LESS THAN (MAXVALUE)]
partition option: ENGINE = InnoDB | COMMENT <text> | MAX_ROWS = 10 | STORAGE ENGINE InnoDB
count: 2 | 3 | 4 | 6
partition change: ALTER TABLE <table> <partition clause> | ALTER TABLE <table> <partition clause> | ALTER TABLE <table> <partition clause>
	| ALTER TABLE <table> ALGORITHM = DEFAULT, <partition clause> | <alter>
partition clause: ADD PARTITION (PARTITION <new partition> VALUES LESS THAN (<bound>)) | ADD PARTITION (PARTITION <new partition> VALUES IN (<bound>, -2))
	| ADD PARTITION PARTITIONS <count> | DROP PARTITION <partition>[, <partition>] | TRUNCATE PARTITION <partitions> | TRUNCATE PARTITION <partition>
	| COALESCE PARTITION 1 | REORGANIZE PARTITION p0, p1 INTO (PARTITION p1 VALUES LESS THAN (50))
	| REORGANIZE PARTITION p2 INTO (PARTITION <new partition> VALUES LESS THAN (70), PARTITION p2 VALUES LESS THAN (100))
	| REORGANIZE PARTITION p1 INTO (PARTITION p1 VALUES IN (1), PARTITION <new partition> VALUES IN (-1))
	| <upkeep> PARTITION <partitions> | REMOVE PARTITIONING | <partitioning> | ADD <new column> <partitioning>
upkeep: ANALYZE | CHECK | OPTIMIZE | REBUILD | REPAIR
partitions: <partition> | <partition>, <partition> | ALL
bound: 200 | 300 | 1000 | 2147483647 | MAXVALUE

setting: time_zone = <zone> | time_zone = <zone> | sql_mode = <mode> | sql_mode = <mode> | sql_mode = '' | explicit_defaults_for_timestamp = OFF
	| explicit_defaults_for_timestamp = ON | timestamp = 1600000000.123456 | character_set_client = <client> | character_set_connection = <client>
	| collation_connection = utf8mb4_bin | collation_server = latin1_swedish_ci | foreign_key_checks = 0 | unique_checks = 0 | auto_increment_increment = 5
	| auto_increment_offset = 3 | lc_time_names = 'de_DE' | default_collation_for_utf8mb4 = utf8mb4_general_ci | sql_require_primary_key = ON | sql_auto_is_null = ON
zone: '+08:00' | '-09:30' | '+13:00' | 'SYSTEM'
client: latin1 | utf8 | gbk | binary | cp1251
mode: 'ANSI_QUOTES' | 'NO_BACKSLASH_ESCAPES' | 'ANSI' | 'TRADITIONAL' | 'REAL_AS_FLOAT' | 'PIPES_AS_CONCAT' | 'ALLOW_INVALID_DATES' | 'STRICT_ALL_TABLES' | 'NO_ZERO_IN_DATE'
	| 'HIGH_NOT_PRECEDENCE' | 'NO_AUTO_VALUE_ON_ZERO' | 'PAD_CHAR_TO_FULL_LENGTH' | 'TIME_TRUNCATE_FRACTIONAL' | 'IGNORE_SPACE,NO_UNSIGNED_SUBTRACTION'

name: c# | c# | c# | c# | c# | C# | §c #§ | §c§§#§ | §名#§ | é# | §c.#§ | §c'#§ | §c%#§ | §c\#§ | "q#" | #c | c$# | <word>
word: array | status | §select§ | §key§ | comment | §rank§ | text | action | offset | §partition§ | _tidb | role
`)

// rules reads lines like "rule: one | another". A line that starts with a tab goes on from the one before.
func rules(text string) map[string][]string {
	read := map[string][]string{}
	for line := range strings.Lines(strings.NewReplacer("\n\t", " ", "§", "`").Replace(text)) {
		if rule, alternatives, found := strings.Cut(strings.TrimSpace(line), ": "); found {
			read[rule] = strings.Split(strings.ReplaceAll(alternatives, "⏎", "\n"), " | ")
		}
	}
	return read
}
