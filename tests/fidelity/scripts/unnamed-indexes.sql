-- TiDB would give other names than MySQL to these.
-- @on 8.0.33
CREATE TABLE t (id SERIAL, s VARCHAR(9), KEY (id), KEY (S), KEY (s(3)));
CREATE TABLE u (id VARCHAR(9), PRIMARY KEY (id), KEY (id(3)));
INSERT INTO t VALUES (1, 'a');
