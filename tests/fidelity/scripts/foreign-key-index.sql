-- The index that a foreign key implies goes unasked when another can serve. The target must never be without either.
CREATE TABLE parent (id INT PRIMARY KEY);
CREATE TABLE copied (id INT PRIMARY KEY, n INT, c INT, CONSTRAINT copied_n FOREIGN KEY (n) REFERENCES parent (id));
-- @start
CREATE TABLE t (id INT PRIMARY KEY, n INT, c INT, FOREIGN KEY (n) REFERENCES parent (id));
CREATE TABLE renamed LIKE t;
CREATE TABLE later (id INT PRIMARY KEY, n INT, c INT);
CREATE TABLE own (id INT PRIMARY KEY, n INT, c INT, KEY own_n (n));
CREATE TABLE ignored (id INT PRIMARY KEY, n INT, c INT, FOREIGN KEY (c) REFERENCES parent (id)) ENGINE = MyISAM;
INSERT INTO parent VALUES (1);
INSERT INTO t VALUES (1, 1, 1);
ALTER TABLE t ADD KEY (n, c);
ALTER TABLE renamed RENAME INDEX n TO m;
ALTER TABLE renamed ADD KEY (n, c);
ALTER TABLE later ADD FOREIGN KEY (n) REFERENCES parent (id);
ALTER TABLE later ADD CONSTRAINT later_n FOREIGN KEY (n) REFERENCES parent (id);
-- @wait
ALTER TABLE later ADD UNIQUE KEY u (n, c);
ALTER TABLE own ADD CONSTRAINT own_n FOREIGN KEY (n) REFERENCES parent (id);
-- @wait
ALTER TABLE own DROP KEY own_n, ADD KEY wider (n, c);
ALTER TABLE copied ADD KEY copied_n (n, c);
ALTER TABLE ignored ADD CONSTRAINT ignored_n FOREIGN KEY (n) REFERENCES parent (id);
INSERT INTO t VALUES (2, 1, 2);
INSERT INTO ignored VALUES (1, 7, 7);
