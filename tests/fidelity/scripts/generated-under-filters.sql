-- A new generated column starts no resync of a table whose rows are filtered, since that would undo the filter.
-- @on 8.0.33
-- @task filters: {keep: {schema-pattern: "$db", table-pattern: archive, events: [delete], action: Ignore}}
-- @task expression-filter: {flagged: {schema: $db, table: sifted, insert-value-expr: 'flag = 1'}}
-- @instance filter-rules: [keep]
-- @instance expression-filters: [flagged]
-- @ignore archive sifted
CREATE TABLE archive (id INT PRIMARY KEY);
CREATE TABLE sifted (id INT PRIMARY KEY, flag INT);
-- @start
-- @wait
INSERT INTO archive VALUES (1), (2);
INSERT INTO sifted VALUES (1, 1), (2, 0);
DELETE FROM archive WHERE id = 1;
ALTER TABLE archive ADD g INT AS (id + 1) VIRTUAL;
ALTER TABLE sifted ADD g INT AS (id + 1) VIRTUAL;
-- @wait
-- @check SELECT SUM(g) = 5 FROM archive
-- @check SELECT SUM(g) = 3 FROM sifted
