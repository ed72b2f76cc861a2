-- Generated columns that come out equal raise no alarm: a decimal within JSON, and a TIMESTAMP that is made in the task's zone.
-- @on 8.0.33
-- @task timezone: "+08:00"
SET time_zone = '+08:00';
CREATE TABLE document (id INT PRIMARY KEY, p DECIMAL(6,2), g JSON AS (JSON_OBJECT('p', p)) STORED);
CREATE TABLE kept (id INT PRIMARY KEY, d DATETIME, g TIMESTAMP AS (d + INTERVAL 1 DAY) STORED NULL);
CREATE TABLE shown (id INT PRIMARY KEY, d DATETIME, g TIMESTAMP AS (d + INTERVAL 1 DAY) VIRTUAL NULL);
-- @start
INSERT INTO document (id, p) VALUES (1, 1.50);
INSERT INTO kept (id, d) VALUES (1, '2020-01-02 03:04:05');
INSERT INTO shown (id, d) VALUES (1, '2020-01-02 03:04:05');
