-- Regression tests for storage bugs that other column stores have had. Those that need several
-- sessions are in the isolation suite, and those about memory are in test/t/limits.pl.
CREATE SCHEMA storage_regressions;
SET search_path = storage_regressions, public;
SET default_table_access_method = ao_column;
SET client_min_messages = warning;
\a\t
CREATE TABLE t (k int, v text);

-- A cursor must not see rows that were buffered after it opened.
INSERT INTO t VALUES (1);
CREATE INDEX t_k ON t (k);
BEGIN;
DECLARE by_scan CURSOR FOR SELECT k FROM t;
SET LOCAL enable_seqscan = off;
DECLARE by_index CURSOR FOR SELECT k FROM t WHERE k > 0 ORDER BY k;
INSERT INTO t VALUES (2);
INSERT INTO t SELECT generate_series(3, 5000);
FETCH ALL FROM by_scan;
FETCH ALL FROM by_index;
COMMIT;
DROP TABLE t;

-- A repeated bulk load must violate the primary key, whatever the width of its rows.
CREATE TABLE t (k int PRIMARY KEY, v text);
\set VERBOSITY sqlstate
COPY t (k) FROM PROGRAM 'seq 50000';
COPY t (k) FROM PROGRAM 'seq 50000';
COPY t (k) FROM PROGRAM 'seq 50001 60000; echo 50001';
SELECT count(*) FROM t;
TRUNCATE t;
ALTER TABLE t ALTER v SET DEFAULT repeat(md5(random()::text), 800);
COPY t (k) FROM PROGRAM 'seq 2000';
COPY t (k) FROM PROGRAM 'seq 2000 -1 1';
SELECT count(*) FROM t;
\set VERBOSITY default
DROP TABLE t;

-- A temporary table with ON COMMIT DROP leaves no storage behind.
SELECT count(*) AS storage_count FROM yezzey.storage \gset
BEGIN;
CREATE TEMP TABLE dropped_on_commit (k int) ON COMMIT DROP;
INSERT INTO dropped_on_commit VALUES (3);
INSERT INTO dropped_on_commit SELECT generate_series(1, 5000);
COMMIT;
SELECT 42, count(*) - :storage_count FROM yezzey.storage;

-- Parallel workers see the transaction's own writes, after a rollback has left a gap.
CREATE TABLE t (k int, v text);
INSERT INTO t SELECT generate_series(1, 300000);
BEGIN;
INSERT INTO t SELECT generate_series(1, 300000);
SELECT count(*) FROM t;
ROLLBACK;
BEGIN;
INSERT INTO t VALUES (0);
DELETE FROM t WHERE k > 200000;
SET LOCAL parallel_setup_cost = 0;
SET LOCAL min_parallel_table_scan_size = 0;
SET LOCAL parallel_leader_participation = off;
SELECT count(*) FROM t;
SET LOCAL max_parallel_workers_per_gather = 4;
SET LOCAL yezzey.enable_scan = off;
SELECT count(*) FROM t;
ROLLBACK;

-- Rows that a large DELETE removed do not reappear.
INSERT INTO t SELECT generate_series(300001, 1200000);
DELETE FROM t WHERE k % 2 = 0;
SELECT count(*) FROM t;
DELETE FROM t;
SELECT count(*) FROM t;
DELETE FROM t WHERE k = 9 RETURNING k;
SELECT count(*) FROM t;
SELECT yezzey_compact('t');
SELECT count(*) FROM t;
DROP TABLE t;

-- No table holds back the freeze horizon, even after a rewrite has set its relfrozenxid.
CREATE TABLE t AS SELECT 1 AS k;
CREATE TABLE empty (k int);
CREATE TABLE no_columns ();
CREATE TABLE converted USING heap AS SELECT 1 AS k;
ALTER TABLE t ALTER k TYPE bigint;
ALTER TABLE converted SET ACCESS METHOD ao_row;
SET synchronous_commit = off;
DO $$ BEGIN FOR i IN 1..2000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$;
VACUUM FREEZE t, empty, no_columns, converted;
SELECT relname, relfrozenxid = 0 OR age(relfrozenxid) < 1000, relminmxid = 0 OR mxid_age(relminmxid) < 1000
FROM pg_class WHERE relnamespace = 'storage_regressions'::regnamespace ORDER BY 1;
DROP TABLE t, empty, no_columns, converted;

-- DROP COLUMN keeps the table's objects, and neither it nor ADD COLUMN rewrites them.
CREATE TABLE t AS SELECT g AS k, 'x' AS v FROM generate_series(1, 100) g;
SELECT yezzey_offload_relation('t');
SELECT x_path FROM yezzey_dump_virtual_index('t') \gset
ALTER TABLE t DROP v, ADD z int DEFAULT 8;
SELECT count(*) FROM yezzey_vacuum_relation('t', true);
SELECT sum(k), sum(z) FROM t;
SELECT x_path = :'x_path' FROM yezzey_dump_virtual_index('t');
DROP TABLE t;

-- An added column is aligned with the existing ones after an aborted first insert.
CREATE TABLE t (k int, v text);
CREATE INDEX ON t (k);
SET yezzey.delta_threshold = 0;
BEGIN;
INSERT INTO t SELECT generate_series(1, 40);
ROLLBACK;
INSERT INTO t SELECT generate_series(1, 40);
RESET yezzey.delta_threshold;
ALTER TABLE t ADD z int DEFAULT 8;
SET enable_seqscan = off;
SELECT k, z FROM t WHERE k = 33;
RESET enable_seqscan;

-- Forms of ADD COLUMN that validate or rewrite.
CREATE DOMAIN never_null AS int NOT NULL;
ALTER TABLE t ADD a never_null;
ALTER TABLE t ADD b bigint GENERATED ALWAYS AS IDENTITY, ADD c int GENERATED ALWAYS AS (k * 10) STORED;
SELECT count(DISTINCT b), bool_and(c = 10 * k) FROM t;
DROP TABLE t;

-- A scan of a parent includes its children.
CREATE TABLE t (k int, v text);
CREATE TABLE child () INHERITS (t);
INSERT INTO child VALUES (1);
SELECT (SELECT count(*) FROM t), (SELECT count(*) FROM ONLY t);
DROP TABLE child;

-- Dead index entries do not break a load into many stripes.
CREATE UNIQUE INDEX ON t (k);
SELECT yezzey_offload_relation('t');
BEGIN;
INSERT INTO t SELECT generate_series(1, 5000);
ROLLBACK;
INSERT INTO t SELECT generate_series(1, 5000);
SELECT rows, stripes, objects, delta_rows FROM yezzey.tables WHERE reloid = 't'::regclass;

-- Repeated offloads add no duplicate entry to the virtual index.
SELECT yezzey_offload_relation('t'), yezzey_load_relation('t'), yezzey_offload_relation('t'), yezzey_offload_relation('t');
SELECT count(*), sum(k), (SELECT count(*) FROM yezzey_dump_virtual_index('t')) FROM t;

-- Offload and SET TABLESPACE replace a table's file but not its indexes. A rollback must leave
-- neither index entries for row numbers that are issued again, nor an index that TRUNCATE emptied.
SET allow_in_place_tablespaces = on;
CREATE TABLESPACE regress_tablespace LOCATION '';
SET enable_seqscan = off;
SELECT yezzey_load_relation('t');
BEGIN;
SELECT yezzey_offload_relation('t');
INSERT INTO t SELECT generate_series(10001, 20000);
SAVEPOINT s;
ALTER TABLE t SET TABLESPACE regress_tablespace;
INSERT INTO t SELECT generate_series(20001, 30000);
ROLLBACK TO s;
INSERT INTO t SELECT generate_series(30001, 40000);
SELECT count(*) FROM t WHERE k BETWEEN 20001 AND 30000;
ROLLBACK;
INSERT INTO t SELECT generate_series(-40000, -1);
SELECT count(*) FROM t WHERE k > 10000;
BEGIN;
SELECT yezzey_offload_relation('t');
TRUNCATE t;
ROLLBACK;
SELECT count(*) FROM t WHERE k > 0;

-- The same rollback, for an empty table and for a temporary one.
CREATE TABLE never_written (k int PRIMARY KEY) USING ao_column;
CREATE TEMP TABLE temporary_table (k int PRIMARY KEY) USING ao_row;
BEGIN;
ALTER TABLE never_written SET TABLESPACE regress_tablespace;
ALTER TABLE temporary_table SET TABLESPACE regress_tablespace;
INSERT INTO never_written VALUES (1);
INSERT INTO temporary_table VALUES (1);
ROLLBACK;
INSERT INTO never_written VALUES (2);
INSERT INTO temporary_table VALUES (2);
SELECT k + 0 FROM never_written WHERE k = 1 UNION ALL SELECT k + 0 FROM temporary_table WHERE k = 1;
DROP TABLE never_written, temporary_table;
RESET enable_seqscan;
DROP TABLESPACE regress_tablespace;

-- Rows that spilled to a file and were rolled back leave no file open at commit.
BEGIN;
SET LOCAL yezzey.write_buffer_size = '64kB';
SAVEPOINT s;
INSERT INTO t SELECT -g, repeat('x', 100) FROM generate_series(1, 9000) g WHERE 1 / (9000 - g) >= 0;
ROLLBACK TO s;
COMMIT;

DROP SCHEMA storage_regressions CASCADE;
