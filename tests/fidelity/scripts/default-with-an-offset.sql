-- A default that gives its own offset is turned into the session's time zone.
-- @on 8.0.20 8.0.33 9
CREATE TABLE t (id INT PRIMARY KEY);
INSERT INTO t VALUES (1);
SET time_zone = '-09:30';
ALTER TABLE t ADD d DATETIME(6) DEFAULT '2021-05-05 12:00:00+02:00';
ALTER TABLE t ADD at TIMESTAMP NULL DEFAULT '2021-05-05 12:00:00+02:00';
INSERT INTO t (id) VALUES (2);
