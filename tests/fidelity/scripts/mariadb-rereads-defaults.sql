-- MariaDB keeps the default of a TEXT or BLOB as text, and fills the old rows with what it then reads there.
-- @on mariadb mysql
CREATE TABLE t (id INT PRIMARY KEY);
CREATE TABLE wide (id INT PRIMARY KEY) CHARACTER SET utf32;
CREATE TABLE narrow (id INT PRIMARY KEY) CHARACTER SET latin1;
INSERT INTO t VALUES (1);
INSERT INTO wide VALUES (1);
INSERT INTO narrow VALUES (1);
ALTER TABLE t ADD a TEXT DEFAULT (_utf8mb4'ü');
ALTER TABLE wide ADD a TINYBLOB DEFAULT ('pad  ');
ALTER TABLE narrow ADD a BLOB DEFAULT 'ü';
INSERT INTO t (id) VALUES (2);
