-- A generated value may differ where it is the row's key, or where the target's column is too narrow for it.
-- @on 8.0.33 tidb
CREATE TABLE narrow (id INT PRIMARY KEY, n DECIMAL(8,3), g DECIMAL(8,3) AS (n) STORED);
CREATE TABLE keyed (j JSON, g VARCHAR(40) AS (j->>'$.k') STORED NOT NULL, UNIQUE KEY (g));
CREATE TABLE alike LIKE keyed;
-- @target CREATE TABLE narrow (id INT PRIMARY KEY, n DECIMAL(8,3), g DECIMAL(8,1) AS (n) STORED)
-- @start
INSERT INTO alike (j) VALUES ('{"k": "a"}'), ('{"k": "b"}');
UPDATE alike SET j = '{"k": "c"}' WHERE g = 'a';
INSERT INTO narrow (id, n) VALUES (1, 1.256);
-- @told narrow generated column `g`
INSERT INTO keyed (j) VALUES ('{"k": "a"}'), ('{"k": {"aa": 1, "b": 2}}');
-- @told keyed generated column `g`
