-- The rows of an XA transaction are logged before it is decided.
-- @on 8.0.33 mariadb mysql
CREATE TABLE t (id INT, v INT);
XA START '$db';
INSERT INTO t VALUES (1, 0), (2, 0);
XA END '$db';
XA PREPARE '$db';
XA COMMIT '$db';
XA START '$db';
DELETE FROM t;
XA END '$db';
XA PREPARE '$db';
XA ROLLBACK '$db';
XA START '$db';
UPDATE t SET v = 1 WHERE id = 1;
XA END '$db';
XA COMMIT '$db' ONE PHASE;
