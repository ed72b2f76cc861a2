-- A target leaves a row alone if its new JSON compares equal to the old, as 7 does to 7.0, and on TiDB even to 7.000000001.
-- @on 5.7 8.0.33
CREATE TABLE t (id INT PRIMARY KEY, j JSON);
CREATE TABLE u (id INT PRIMARY KEY, k INT UNIQUE, j JSON NOT NULL, name VARCHAR(9) AS (j->>'$.name') VIRTUAL NOT NULL);
CREATE TABLE counted (id INT PRIMARY KEY, j JSON, n INT AS (j->'$.n') STORED UNIQUE);
CREATE TABLE beside (id INT PRIMARY KEY, v INT, j JSON);
CREATE TABLE keyless (id INT, j JSON);
INSERT INTO t VALUES (1, '7.0'), (2, '7'), (3, '[1, 0]'), (4, '"a 1.0"');
INSERT INTO u (id, k, j) VALUES (1, 1, '{"name": "a", "n": 1}');
INSERT INTO counted (id, j) VALUES (1, '{"n": 1}'), (2, '{"n": 5}');
INSERT INTO beside VALUES (1, 1, '7.0');
INSERT INTO keyless VALUES (1, '7.0'), (1, '7.0');
-- @wait
UPDATE t SET j = ELT(id, '7', '7.0', '[0.9999999999, -1e-9]', '"a 1"');
UPDATE u SET j = '{"name": "a", "n": 1.000000001}';
UPDATE counted SET j = '{"n": 5.000000001}' WHERE id = 2;
UPDATE beside SET v = 2, j = '7';
UPDATE keyless SET j = '7' LIMIT 1;
