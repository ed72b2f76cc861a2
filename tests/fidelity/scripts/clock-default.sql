-- Existing rows get the time at which the upstream ran the DDL, and a session without
-- explicit_defaults_for_timestamp implies such defaults.
-- @on 5.7 8.0.33 mariadb
SET time_zone = '+08:00', timestamp = 1600000000.123456;
CREATE TABLE t (id INT PRIMARY KEY);
INSERT INTO t VALUES (1);
ALTER TABLE t ADD a DATETIME(6) DEFAULT CURRENT_TIMESTAMP(6);
ALTER TABLE t ADD b DATETIME NOT NULL DEFAULT NOW();
SET sql_mode = '', explicit_defaults_for_timestamp = OFF;
ALTER TABLE t ADD c TIMESTAMP, ADD d TIMESTAMP(3);
CREATE TABLE u (id INT PRIMARY KEY, a TIMESTAMP, b TIMESTAMP, c TIMESTAMP NULL);
INSERT INTO t (id) VALUES (2);
INSERT INTO u (id) VALUES (1);
