-- The errors and hints with which functions and DDL reject invalid use.
CREATE SCHEMA errors;
SET search_path = errors, public;
CREATE TABLE t USING ao_column AS SELECT generate_series(1, 5000) AS k;
CREATE TABLE plain (k int);
CREATE VIEW v AS TABLE t;
CREATE TEMP TABLE temporary_table (k int) USING ao_row;
CREATE TABLE heaps (k int) PARTITION BY LIST (k);
CREATE TABLE heaps_1 PARTITION OF heaps DEFAULT;

SELECT yezzey_offload_relation('plain');
SELECT yezzey_offload_relation('v');
SELECT yezzey_offload_relation('heaps');
SELECT yezzey_offload_relation('temporary_table');
SELECT yezzey_offload_relation('errors', 'absent');
SELECT yezzey_offload_relation(0::regclass);
SELECT yezzey_define_offload_policy('t'::regclass, 'sometimes');
SELECT yezzey_define_offload_policy('t', 'sometimes');
SELECT yezzey_load_relation('pg_class');
SELECT * FROM yezzey_offload_relation_status('plain');
BEGIN READ ONLY;
SELECT yezzey_compact('t');
ROLLBACK;
BEGIN;
DECLARE open_cursor CURSOR FOR TABLE t;
SELECT yezzey_offload_relation('t');
ROLLBACK;

-- Changing a table requires ownership, and reading its status requires SELECT.
CREATE ROLE regress_unprivileged;
GRANT USAGE ON SCHEMA errors TO regress_unprivileged;
SET ROLE regress_unprivileged;
SELECT yezzey_offload_relation('t');
SELECT yezzey_load_relation('t');
SELECT yezzey_compact('t');
SELECT * FROM yezzey_dump_virtual_index('t');
SELECT (SELECT count(*) FROM yezzey.tables) + (SELECT count(*) FROM yezzey.aoseg) +
       (SELECT count(*) FROM yezzey.offload_metadata) + (SELECT count(*) FROM yezzey.yezzey_virtual_index) AS shown;
SELECT relname FROM pg_class
WHERE relnamespace = 'yezzey'::regnamespace AND relkind = 'm' AND has_table_privilege(oid, 'SELECT');
RESET ROLE;
GRANT SELECT ON t TO regress_unprivileged;
SET ROLE regress_unprivileged;
SELECT relname, rows FROM yezzey.tables;
SELECT external_bytes FROM yezzey_offload_relation_status('t');
SELECT yezzey_define_offload_policy('t');
RESET ROLE;
SELECT policy, rows, objects FROM yezzey.tables WHERE reloid = 't'::regclass;
ALTER TABLE t OWNER TO regress_unprivileged;
SET ROLE regress_unprivileged;
SELECT yezzey_offload_relation('t');
DELETE FROM t WHERE k > 100;
SELECT yezzey_compact('t'), yezzey_load_relation('t');
RESET ROLE;

-- The catalogs contain table data, so they cannot be emptied or altered.
REFRESH MATERIALIZED VIEW yezzey.delta;
DROP INDEX yezzey.chunk_by_offset;
ALTER MATERIALIZED VIEW yezzey.stripe RENAME TO other;
ALTER MATERIALIZED VIEW yezzey.stripe SET ACCESS METHOD ao_row;
ALTER SCHEMA yezzey RENAME TO other;
VACUUM FULL yezzey.stripe, yezzey.chunk, yezzey.delta, yezzey.row_mark;
SELECT count(*), sum(k) FROM t;

-- No statement can add an append-optimized table to a publication.
\set VERBOSITY terse
CREATE PUBLICATION regress_all FOR ALL TABLES;
CREATE PUBLICATION regress_some FOR TABLE t;
CREATE PUBLICATION regress_some FOR TABLES IN SCHEMA errors;
CREATE SCHEMA published;
CREATE PUBLICATION regress_some FOR TABLE plain, heaps, TABLES IN SCHEMA published;
ALTER PUBLICATION regress_some ADD TABLE t;
ALTER TABLE plain SET ACCESS METHOD ao_row;
ALTER TABLE heaps_1 SET (appendonly = true);
ALTER TABLE t SET SCHEMA published;
CREATE TABLE published.new (k int) USING ao_row;
CREATE TABLE published.new USING ao_row AS SELECT 1;
DROP TABLE heaps_1;
CREATE TABLE heaps_1 PARTITION OF heaps DEFAULT USING ao_row;
ALTER TABLE heaps ATTACH PARTITION t DEFAULT;
CREATE UNLOGGED TABLE published.unlogged (k int) USING ao_row;
\set VERBOSITY default
ALTER TABLE published.unlogged SET LOGGED;
DROP PUBLICATION regress_some;

SET client_min_messages = warning;
DROP SCHEMA errors, published CASCADE;
DROP ROLE regress_unprivileged;
