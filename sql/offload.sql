-- Offload and load, and the functions and views that report on them.
CREATE SCHEMA offload;
SET search_path = offload, public;
CREATE TABLE t (k int, v text) WITH (appendonly = true, orientation = column);
CREATE VIEW table_state AS
SELECT policy, rows, delta_rows, objects, local_bytes > 0 AS is_local, external_bytes > 0 AS is_remote,
       external_bloat_bytes > 0 AS has_bloat, pg_relation_size(reloid) > 8192 AS has_file,
       (SELECT sum(k) FROM t)
FROM yezzey.tables WHERE reloid = 't'::regclass;

INSERT INTO t SELECT g, md5(g::text) FROM generate_series(1, 10000) g;
INSERT INTO t SELECT g, md5(g::text) FROM generate_series(10001, 20000) g;
INSERT INTO t VALUES (0, 'small');
TABLE table_state;
SELECT segno, tupcount, modcount,
       eof = (SELECT local_bytes FROM yezzey_offload_relation_status_per_filesegment('t') WHERE segfileindex = segno) AS eof_is_size
FROM yezzey.aoseg WHERE reloid = 't'::regclass;

BEGIN;
SELECT yezzey_define_offload_policy('offload', 't');
TABLE table_state;
ROLLBACK;
TABLE table_state;

ANALYZE t;
SELECT yezzey_define_offload_policy('offload', 't');
TABLE table_state;
SELECT reltuples FROM pg_class WHERE oid = 't'::regclass;
SELECT relpolicy FROM yezzey.offload_metadata WHERE reloid = 't'::regclass;

-- Offloading again changes nothing.
CREATE TABLE first_index AS SELECT * FROM yezzey_dump_virtual_index('t');
SELECT yezzey_offload_relation('t');
SELECT * FROM yezzey_dump_virtual_index('t') EXCEPT ALL TABLE first_index;
SELECT * FROM yezzey.yezzey_virtual_index WHERE reloid = 't'::regclass EXCEPT ALL TABLE first_index;

-- The ranges are contiguous up to the logical EOF, and each has an object of the recorded size.
SELECT reloid::regclass, relfilenode = pg_relation_filenode('t') AS file, blkno, encrypted, reused, modcount,
       offset_start = lag(offset_finish, 1, 0::bigint) OVER (ORDER BY offset_start) AS is_contiguous,
       offset_finish = (SELECT eof FROM yezzey.aoseg WHERE reloid = 't'::regclass) AS is_last,
       lsn <= pg_current_wal_insert_lsn() AS lsn
FROM yezzey_dump_virtual_index('offload', 't') ORDER BY offset_start;
SELECT offload_reloid::regclass, segindex, segfileindex, local_bytes, local_commited_bytes,
       external_bytes = (pg_stat_file('/' || external_storage_filepath)).size AS size_matches
FROM yezzey_relation_describe_external_storage_structure('t');
SELECT offload_reloid::regclass, segindex, local_bytes, external_bloat_bytes,
       external_bytes = (SELECT sum(external_bytes) FROM yezzey_relation_describe_external_storage_structure('t')) AS sum_matches
FROM yezzey_offload_relation_status('t');

-- Bulk writes now go to the store, and small writes to the delta store.
INSERT INTO t SELECT g, md5(g::text) FROM generate_series(20001, 30000) g;
INSERT INTO t VALUES (-1, 'small');
TABLE table_state;

BEGIN;
SELECT yezzey_load_relation('t');
ROLLBACK;
TABLE table_state;
SELECT yezzey_load_relation('offload', 't');
TABLE table_state;

-- Load, TRUNCATE and DROP record the objects that they release in the expire index.
SELECT 't'::regclass::oid AS t \gset
CREATE VIEW expired AS SELECT count(*) FROM yezzey.yezzey_expire_index WHERE reloid = :t;
TABLE expired;
SELECT x_path FROM first_index EXCEPT SELECT x_path FROM yezzey.yezzey_expire_index;
SELECT yezzey_define_offload_policy('t', true);
TABLE table_state;
TRUNCATE t;
TABLE expired;
INSERT INTO t SELECT generate_series(1, 5000);

-- With cache_writes, even bulk writes commit locally.
SELECT yezzey_define_offload_policy('t', 'cache_writes');
INSERT INTO t SELECT generate_series(1, 5000);
TABLE table_state;
SELECT yezzey_define_offload_policy('offload', 't', ' LOCAL ');
SELECT yezzey_offload_relation('OFFLOAD', 'T', remove_locally => false);
TABLE expired;
DROP TABLE t CASCADE;
TABLE expired;

-- A call on a partitioned table applies to its leaves, and new partitions inherit the policy.
CREATE TABLE p (k int) PARTITION BY RANGE (k) WITH (appendonly = true);
CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (100);
CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (100) TO (300) PARTITION BY RANGE (k);
CREATE TABLE p2a PARTITION OF p2 FOR VALUES FROM (100) TO (200) USING ao_column;
CREATE TABLE p3 PARTITION OF p FOR VALUES FROM (300) TO (400) USING heap;
INSERT INTO p VALUES (1), (101), (301);
SELECT yezzey_offload_relation('p');
CREATE TABLE p2b PARTITION OF p2 FOR VALUES FROM (200) TO (300);
INSERT INTO p SELECT 200 FROM generate_series(1, 5000);
SELECT offload_reloid::regclass::text, local_bytes, external_bytes > 0 AS is_remote
FROM yezzey_offload_relation_status('p') ORDER BY 1;
SELECT yezzey_load_relation('p2');
SELECT relname, policy, rows FROM yezzey.tables WHERE schemaname = 'offload' ORDER BY 1;

SET client_min_messages = warning;
DROP SCHEMA offload CASCADE;
