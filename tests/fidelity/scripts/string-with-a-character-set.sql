-- The bytes of _latin1'ü' are two characters of latin1, and an ENUM keeps its own character set.
-- @on 8.0.33
CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(9) DEFAULT _latin1'ü', e ENUM('é', 'x') CHARACTER SET latin1 DEFAULT 'é');
INSERT INTO t (id) VALUES (1);
ALTER TABLE t ADD c VARCHAR(9) DEFAULT _latin1 x'fc', ADD g VARCHAR(20) AS (CONCAT(a, _latin1'ü'));
INSERT INTO t (id) VALUES (2);
