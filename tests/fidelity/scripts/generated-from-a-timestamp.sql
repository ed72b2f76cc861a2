-- The target computes a generated column in the task's time zone. A row written in another is told.
-- @on 8.0.33
-- @task timezone: '+08:00'
SET time_zone = '+08:00';
CREATE TABLE t (id INT PRIMARY KEY, at TIMESTAMP NULL, day DATE AS (DATE(at)) STORED);
INSERT INTO t (id, at) VALUES (1, '2021-01-02 03:00:00');
-- @wait
INSERT INTO t (id, at) VALUES (2, '2021-01-02 03:00:00');
UPDATE t SET at = '2021-03-04 01:00:00' WHERE id = 1;
-- @wait
SET time_zone = '-05:00';
INSERT INTO t (id, at) VALUES (3, '2021-01-02 23:00:00');
-- @told t computes another value
