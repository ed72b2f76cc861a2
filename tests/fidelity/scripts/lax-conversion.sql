-- A lax session cuts values to fit, and replaces NULL in a column that becomes NOT NULL.
-- @on 5.7 8.0.33 mariadb
SET sql_mode = '';
CREATE TABLE t (id INT PRIMARY KEY, n INT, s VARCHAR(9), d DECIMAL(6,3), e DATE, at DATETIME DEFAULT NOW() ON UPDATE NOW(), big VARCHAR(70000));
INSERT INTO t VALUES (1, 300, 'é😀cdef', 1.005, '2020-01-01', '2020-01-01', ''), (2, NULL, NULL, NULL, NULL, '2020-01-01', NULL);
ALTER TABLE t MODIFY n TINYINT NOT NULL, MODIFY s VARCHAR(3) NOT NULL, MODIFY d DECIMAL(4,2), MODIFY e DATE NOT NULL;
INSERT INTO t (id) VALUES (3);
