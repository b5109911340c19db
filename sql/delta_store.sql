-- Small writes, tombstones, compaction, and the reuse of space.
CREATE SCHEMA delta_store;
SET search_path = delta_store, public;
SET client_min_messages = warning;
CREATE TABLE t (k int PRIMARY KEY, v text) USING ao_column WITH (offload_policy = remote_always, autovacuum_enabled = off);
CREATE VIEW table_state AS
SELECT rows, dead_rows, delta_rows, stripes FROM yezzey.tables WHERE reloid = 't'::regclass;

-- Compacts t until it has one stripe. It retries, because any older snapshot, such as autovacuum's, delays that.
CREATE PROCEDURE compact_fully() LANGUAGE plpgsql AS $$
BEGIN
    FOR iteration IN 1..1000 LOOP
        PERFORM yezzey_compact('t');
        COMMIT;
        EXIT WHEN (SELECT dead_rows + delta_rows = 0 AND stripes = 1 FROM table_state) AND
                  (SELECT count(*) <= 1 FROM yezzey.chunk JOIN yezzey.storage USING (storage)
                   WHERE relfilenode = pg_relation_filenode('t') AND offset_finish > offset_start);
        PERFORM pg_sleep(0.01);
    END LOOP;
END $$;

-- A small write sends no request to the store.
SELECT requests FROM yezzey.stat_io \gset
DO $$ BEGIN FOR k IN 1..300 LOOP INSERT INTO t VALUES (k, 'new'); COMMIT; END LOOP; END $$;
UPDATE t SET v = 'paid' WHERE k <= 100;
DELETE FROM t WHERE k > 250;
SELECT requests - :requests AS requests FROM yezzey.stat_io;
TABLE table_state;

-- Flushes, merges, offloads and loads keep each row's ctid.
INSERT INTO t SELECT g, 'bulk' FROM generate_series(1001, 6000) g;
INSERT INTO t SELECT g, 'bulk' FROM generate_series(6001, 11000) g;
DELETE FROM t WHERE k > 1000 AND k % 2 = 0;
CREATE TABLE original_rows AS SELECT ctid AS original_ctid, * FROM t;
TABLE table_state;
CALL compact_fully();
TABLE table_state;
SELECT yezzey_load_relation('t'), yezzey_offload_relation('t');
SELECT ctid, * FROM t EXCEPT ALL TABLE original_rows;
SELECT count(*) FROM original_rows JOIN t ON t.ctid = original_ctid AND t.k = original_rows.k;

-- A uniqueness check reads no object, in a session that has no block in memory.
\c
SET search_path = delta_store, public;
SELECT yezzey_drop_cache();
SELECT requests + cache_hits AS reads FROM yezzey.stat_io \gset
INSERT INTO t VALUES (1001, 'again');
INSERT INTO t SELECT generate_series(1001, 1010) ON CONFLICT DO NOTHING;
SELECT requests + cache_hits - :reads AS reads FROM yezzey.stat_io;

-- VACUUM removes the index entries of dead rows.
DELETE FROM t WHERE k > 2000;
CALL compact_fully();
VACUUM t;
SELECT relname, reltuples FROM pg_class WHERE oid IN ('t'::regclass, 't_pkey'::regclass) ORDER BY 1;

-- A local table reuses its pages when UPDATE rewrites it repeatedly.
SET client_min_messages = warning;
SELECT yezzey_load_relation('t');
TRUNCATE t;
INSERT INTO t SELECT g, md5(g::text) FROM generate_series(1, 10000) g;
SELECT pg_relation_size('t') AS first_size \gset
DO $$ BEGIN FOR iteration IN 1..8 LOOP UPDATE t SET v = md5(v); COMMIT; CALL compact_fully(); END LOOP; END $$;
SELECT pg_relation_size('t') <= 4 * :first_size AS reused;

DROP SCHEMA delta_store CASCADE;
