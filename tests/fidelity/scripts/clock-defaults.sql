-- Each server has its own way with a default's fraction, its offset and the sign of its zero.
-- @on 5.7 8.0.33 mariadb
CREATE TABLE t (id INT PRIMARY KEY, both_ways DATETIME DEFAULT NOW() ON UPDATE NOW());
INSERT INTO t VALUES (1, '2020-01-01');
ALTER TABLE t ADD d DATETIME DEFAULT '1999-12-31 23:59:59.999999', ADD f TIME(3) DEFAULT '23:59:59.9996', ADD zero VARCHAR(9) DEFAULT -0.0;
ALTER TABLE t ALTER both_ways SET DEFAULT '2021-05-05';
INSERT INTO t (id) VALUES (2);
