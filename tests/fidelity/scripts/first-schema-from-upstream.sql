-- The target has the columns in another order, other labels and another sign.
-- @on 5.7 8.0.33 mariadb
-- @task task-mode: incremental
-- @values-only t
CREATE TABLE t (id INT PRIMARY KEY, qty INT, price INT, state ENUM('open','paid'), n INT UNSIGNED, s VARCHAR(5) CHARSET latin1);
-- @target CREATE DATABASE IF NOT EXISTS $db
-- @target CREATE TABLE $db.t (id INT PRIMARY KEY, price INT, qty INT, state ENUM('new','open','paid'), n BIGINT, s VARCHAR(5) CHARSET utf8mb4)
-- @start
INSERT INTO t VALUES (1, 2, 300, 'open', 4000000000, 'é');
INSERT INTO t VALUES (2, 3, 400, 'paid', 1, 'x');
UPDATE t SET qty = 9 WHERE id = 1;
