-- A server shows an index's expression in other words than it was given.
-- @on 8.0.33 mysql
CREATE TABLE t (id INT PRIMARY KEY, n INT);
INSERT INTO t VALUES (1, 1);
ALTER TABLE t ADD KEY gone ((NOT n BETWEEN 1 AND 5)), ADD KEY kept ((NOT n IN (1, 2)));
ALTER TABLE t DROP KEY gone;
ALTER TABLE t RENAME INDEX kept TO renamed;
INSERT INTO t VALUES (2, 7);
