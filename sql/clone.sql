-- yezzey_clone_relation creates an independent table that shares its source's objects.
SET client_min_messages = warning;
CREATE SCHEMA cloning;
SET search_path = cloning, public;

-- The source has rows in an object, rows in the delta store, deleted rows, and dropped and added columns.
CREATE TABLE orders (
    id serial PRIMARY KEY,
    dropped text DEFAULT repeat('x', 10),
    ticket bigint GENERATED ALWAYS AS IDENTITY,
    amount int CHECK (amount >= 0),
    doubled int GENERATED ALWAYS AS (amount * 2) STORED
) USING ao_column WITH (offload_policy = remote_always, compresslevel = 5);
INSERT INTO orders (amount) SELECT generate_series(1, 10000);
INSERT INTO orders (amount) VALUES (0), (NULL);
DELETE FROM orders WHERE id % 10 = 0;
ALTER TABLE orders DROP dropped, ADD note text DEFAULT 'old';
ALTER TABLE orders ALTER note SET DEFAULT 'new', ADD CONSTRAINT small CHECK (amount < 5) NOT VALID;
CREATE INDEX ON orders (amount) WHERE note = 'old';
CREATE TABLE reference USING heap AS TABLE orders;

SELECT yezzey_clone_relation('orders', 'Copy');
\d copy
SELECT reloptions FROM pg_class WHERE oid = 'copy'::regclass;
SELECT count(*) AS differences FROM ((TABLE copy EXCEPT ALL TABLE reference) UNION ALL
                                     (TABLE reference EXCEPT ALL TABLE copy)) AS d;
SELECT c.reused, c.x_path = o.x_path AS same_object
FROM yezzey_dump_virtual_index('copy') AS c, yezzey_dump_virtual_index('orders') AS o;

-- Changing or dropping either table does not affect the other.
UPDATE orders SET amount = 1 WHERE id = 7;
DELETE FROM copy WHERE id = 8;
INSERT INTO copy (amount) VALUES (3) RETURNING *;
INSERT INTO copy (id, amount) VALUES (7, 3);
SELECT id, amount FROM orders WHERE id IN (7, 8) OR id > 10002 ORDER BY id;
DROP TABLE orders;
SELECT count(*) >= 0 AS collected FROM yezzey_vacuum_garbage(true);
SELECT * FROM copy WHERE id IN (7, 8) OR id > 10002 ORDER BY id;
SELECT count(*) AS problems FROM yezzey_verify('copy');

-- Local row tables, whose stored tuples still hold the dropped column; empty tables; rollback.
CREATE TABLE by_row (a int2, dropped text, b int8) USING ao_row;
SELECT yezzey_clone_relation('cloning', 'by_row', '"An empty one"');
INSERT INTO by_row SELECT k, repeat('x', k % 7), k FROM generate_series(1, 5000) AS k;
ALTER TABLE by_row DROP dropped;
BEGIN;
INSERT INTO by_row VALUES (1, 1);
SELECT yezzey_clone_relation('by_row', 'cloning.by_row_copy');
SELECT count(*), sum(a), sum(b) FROM by_row_copy;
ROLLBACK;
SELECT to_regclass('by_row_copy'), (SELECT count(*) FROM "An empty one"), count(*) FROM by_row;

-- A partition tree, with a heap partition and one whose columns are in another order.
CREATE TABLE events (id serial, kind text NOT NULL, PRIMARY KEY (id, kind)) PARTITION BY LIST (kind);
CREATE TABLE hot PARTITION OF events DEFAULT USING heap;
CREATE TABLE cold PARTITION OF events FOR VALUES IN ('it''s cold') PARTITION BY HASH (id);
CREATE TABLE cold_0 (kind text NOT NULL, id int NOT NULL) USING ao_column;
ALTER TABLE cold ATTACH PARTITION cold_0 FOR VALUES WITH (MODULUS 1, REMAINDER 0);
INSERT INTO events (kind) SELECT CASE WHEN k <= 5000 THEN 'it''s cold' ELSE 'hot' END
FROM generate_series(1, 5010) AS k;
SELECT yezzey_offload_relation('cold');
CREATE TABLE replay_hot ();
SELECT yezzey_clone_relation('events', 'replay');
DROP TABLE events;
INSERT INTO replay (kind) VALUES ('hot');
SELECT tableoid::regclass, kind, count(*), max(id) FROM replay GROUP BY 1, 2 ORDER BY 2;
SELECT relid, parentrelid FROM pg_partition_tree('replay_pkey') ORDER BY relid::text COLLATE "C";

-- Invalid calls are rejected.
SELECT yezzey_clone_relation('copy', 'reference');
SELECT yezzey_clone_relation('copy', 'two words');
SELECT yezzey_clone_relation('copy', 'nowhere.t');
SELECT yezzey_clone_relation('reference', 'heap_copy');
CREATE ROLE regress_cloner;
GRANT USAGE ON SCHEMA cloning TO regress_cloner;
GRANT SELECT ON copy TO regress_cloner;
ALTER TABLE by_row OWNER TO regress_cloner;
SET ROLE regress_cloner;
SELECT yezzey_clone_relation('copy', 'mine');
SELECT yezzey_clone_relation('by_row', 'mine');
RESET ROLE;

DROP SCHEMA cloning CASCADE;
DROP ROLE regress_cloner;
