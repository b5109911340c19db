-- Table options: Greenplum's spellings, invalid values, inheritance, and their survival across rewrites.
CREATE SCHEMA options;
SET search_path = options, public;
CREATE VIEW table_options AS
SELECT relname, coalesce(amname, '') AS method, reloptions
FROM pg_class c LEFT JOIN pg_am a ON a.oid = relam AND relkind <> 'p'
WHERE relnamespace = 'options'::regnamespace AND relkind IN ('r', 'm', 'p') ORDER BY 1;

CREATE TABLE a (k int) WITH (appendonly = true);
CREATE TABLE b (k int) WITH (APPENDOPTIMIZED = TRUE, ORIENTATION = COLUMN, COMPRESSTYPE = ZSTD, COMPRESSLEVEL = 3);
CREATE TABLE c (k int) WITH ("AppendOnly" = 'On', orientation = ' Row ', compresstype = 'ZLIB', blocksize = 32768, checksum = true);
CREATE TABLE d (k int) WITH (appendonly, orientation = 'column', compresstype = rle_type, fillfactor = 90);
CREATE TABLE e (k int) WITH (appendonly = false, compresstype = none, compresslevel = 0);
CREATE TABLE f (k int) WITH (appendoptimized = true) TABLESPACE "yezzey(cloud-storage)";
CREATE TABLE g (k int, "Odd name" int) USING ao_column WITH (offload_policy = Cache_Writes, bloom_columns = 'K, "Odd name"');
CREATE TABLE h WITH (appendonly = true, orientation = column, offload_policy = remote_always) AS SELECT generate_series(1, 5000) AS k;
CREATE MATERIALIZED VIEW i WITH (appendonly = true, compresslevel = 5) AS SELECT 1 AS k;
CREATE TABLE j (LIKE b INCLUDING ALL);
CREATE TABLE k (LIKE b);
CREATE TABLE IF NOT EXISTS b (k int) WITH (appendonly = true, compresslevel = 9);
TABLE table_options;
SELECT objects, local_bytes FROM yezzey.tables WHERE reloid = 'h'::regclass;

CREATE TABLE bad (k int) WITH (appendonly = perhaps);
CREATE TABLE bad (k int) WITH (appendonly = true, orientation = diagonal);
CREATE TABLE bad (k int) WITH (orientation = column);
CREATE TABLE bad (k int) USING heap WITH (appendonly = true);
CREATE TABLE bad (k int) USING ao_row WITH (orientation = column);
CREATE TABLE bad (k int) WITH (appendonly = true, appendoptimized = false);
CREATE TABLE bad (k int) WITH (compresstype = zstd);
CREATE TABLE bad (k int) TABLESPACE "yezzey(cloud-storage)";
CREATE TABLE bad (k int) USING ao_row WITH (compresstype = brotli);
CREATE TABLE bad (k int) USING ao_row WITH (compresslevel = 20);
CREATE TABLE bad (k int) USING ao_row WITH (blocksize = 1);
CREATE TABLE bad (k int) USING ao_row WITH (offload_policy = sometimes);
CREATE TABLE bad (k int) USING ao_row WITH (bloom_columns = absent);
CREATE TABLE bad (k int) USING ao_row WITH (smgr = absent);
CREATE TABLE bad (k int) USING ao_row WITH (tier_after = '1 day');
CREATE TABLE bad (k int) USING ao_row WITH (unknown_option = 1);
CREATE TEMP TABLE bad (k int) USING ao_row WITH (offload_policy = remote_always);

ALTER TABLE a SET (compresslevel = 7, autovacuum_enabled = false);
ALTER TABLE b SET (fillfactor = 80), RESET (compresstype);
ALTER TABLE c SET (orientation = column);
ALTER TABLE d SET ACCESS METHOD heap;
ALTER TABLE e SET (appendonly = true, orientation = column, compresslevel = 2);
ALTER TABLE f RESET (offload_policy);
ALTER TABLE g RENAME k TO renamed;
ALTER TABLE g DROP "Odd name";
ALTER TABLE h SET (offload_policy = local);
ALTER TABLE j SET TABLESPACE "yezzey(cloud-storage)";
ALTER TABLE k SET (compresslevel = 3);
ALTER TABLE IF EXISTS absent SET (compresslevel = 3);
TABLE table_options;
SELECT objects, local_bytes > 0 AS is_local FROM yezzey.tables WHERE reloid = 'h'::regclass;
DROP TABLE a, b, c, d, e, f, g, h, j, k;
DROP MATERIALIZED VIEW i;

-- New partitions inherit their parent's options, unless they have their own.
CREATE TABLE p (k int) PARTITION BY LIST (k) WITH (appendonly = true, orientation = column, compresslevel = 4);
CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2) WITH (orientation = 'row', compresslevel = 1);
CREATE TABLE p3 PARTITION OF p FOR VALUES IN (3) USING heap;
ALTER TABLE p SET (offload_policy = remote_always);
CREATE TABLE p4 PARTITION OF p FOR VALUES IN (4, 5) PARTITION BY LIST (k);
CREATE TABLE p5 PARTITION OF p4 DEFAULT;
CREATE TABLE q (k int) PARTITION BY LIST (k) USING ao_row;
CREATE TABLE q1 PARTITION OF q FOR VALUES IN (1);
ALTER TABLE q SET ACCESS METHOD ao_column;
CREATE TABLE q2 PARTITION OF q FOR VALUES IN (2);
TABLE table_options;
DROP TABLE p, q;

-- Options and placement survive every rewrite, and apply to the rewritten data.
CREATE TABLE t (k int PRIMARY KEY, v text) USING ao_column WITH (compresstype = none, offload_policy = remote_always);
INSERT INTO t SELECT g, repeat('long and dull ', 10) || g FROM generate_series(1, 5000) g;
CREATE VIEW table_state AS
SELECT access_method, reloptions, rows, objects, local_bytes, compression_ratio < 2 AS uncompressed
FROM yezzey.tables JOIN pg_class ON oid = reloid WHERE reloid = 't'::regclass;
\a\t
TABLE table_state;
ALTER TABLE t ALTER k TYPE bigint;
TABLE table_state;
VACUUM FULL t;
TABLE table_state;
CLUSTER t USING t_pkey;
TABLE table_state;
ALTER TABLE t SET UNLOGGED;
TABLE table_state;
ALTER TABLE t SET LOGGED, SET ACCESS METHOD ao_row;
TABLE table_state;
TRUNCATE t;
INSERT INTO t SELECT g, repeat('long and dull ', 10) || g FROM generate_series(1, 5000) g;
TABLE table_state;
ALTER TABLE t SET (compresstype = zstd), ALTER k TYPE int;
TABLE table_state;

CREATE MATERIALIZED VIEW m USING ao_column WITH (offload_policy = remote_always) AS TABLE t;
REFRESH MATERIALIZED VIEW m;
SELECT policy, rows, objects, local_bytes FROM yezzey.tables WHERE reloid = 'm'::regclass;

SET client_min_messages = warning;
DROP SCHEMA options CASCADE;
