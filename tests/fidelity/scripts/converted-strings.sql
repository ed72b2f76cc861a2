-- A string passes through the connection's character set, unless it names its own.
-- @on 5.7 8.0.33 mariadb mysql
CREATE TABLE t (id INT PRIMARY KEY) CHARSET utf8mb4;
INSERT INTO t VALUES (1);
ALTER TABLE t ADD own VARBINARY(9) DEFAULT _latin1'ü', ADD decoded VARCHAR(9) DEFAULT _latin1'ü';
ALTER TABLE t ADD later VARBINARY(9);
ALTER TABLE t ALTER later SET DEFAULT _cp1251'é';
SET sql_mode = '', character_set_connection = latin1;
ALTER TABLE t ADD lossy VARCHAR(9) DEFAULT 'é中', ADD bytes VARBINARY(9) DEFAULT 'é中', ADD e ENUM('中', 'é') NOT NULL, ADD kept VARCHAR(9) DEFAULT N'文';
CREATE TABLE u (id INT PRIMARY KEY, lossy VARCHAR(9) DEFAULT 'é中', own VARBINARY(9) DEFAULT _latin1'ü') CHARSET utf8mb4;
SET NAMES latin1;
ALTER TABLE t ADD national_text VARCHAR(9) DEFAULT N'né', ADD national_bytes VARBINARY(9) DEFAULT n'ü';
CREATE TABLE v (id INT PRIMARY KEY, s VARCHAR(9) DEFAULT N'né') CHARSET utf8mb4;
SET NAMES utf8mb4;
INSERT INTO v (id) VALUES (1);
INSERT INTO t (id) VALUES (2);
INSERT INTO u (id) VALUES (1);
