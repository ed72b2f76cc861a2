-- MySQL misreads the last bits of many doubles in JSON text, so a target must get them in another way.
-- @on 5.7 8.0.33 9
CREATE TABLE doubles (id INT AUTO_INCREMENT PRIMARY KEY, d DOUBLE);
INSERT INTO doubles (d) VALUES (3.40282e38), (1e-30), (0.1e0 + 0.2e0), (-1.7976931348623157e308), (5e-324), (12345678.1234567e0), (0.00000012345678e0);
INSERT INTO doubles (d) SELECT (RAND(1) - 0.5) * POW(10, a.id + b.id - 6) FROM doubles a, doubles b, doubles c;
DELETE FROM doubles WHERE d = FLOOR(d) AND ABS(d) < 1e21;
CREATE TABLE copied (id INT PRIMARY KEY, whole JSON, nested JSON, typed JSON);
INSERT INTO copied SELECT id, CAST(d AS JSON), JSON_OBJECT('', JSON_ARRAY(1, d, 'x\\', '1e5'), 'it''s "q"', JSON_OBJECT('d', d), 'n', NULL),
  JSON_ARRAY(DATE '2021-05-05', d, JSON_ARRAY(d)) FROM doubles;
-- @start
-- @wait
CREATE TABLE logged LIKE copied;
INSERT INTO logged SELECT * FROM copied;
CREATE TABLE keyless AS SELECT id, nested FROM copied;
-- @wait
DELETE FROM keyless WHERE id % 3 = 0;
UPDATE keyless SET id = -id WHERE id % 3 = 1;
