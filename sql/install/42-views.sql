
-- The functions behind these views check privileges themselves, and return nothing for a table
-- that the user may not read. A condition on reloid is applied before they are called.

CREATE FUNCTION yezzey.policy_of(rel oid) RETURNS integer
AS 'MODULE_PATHNAME', 'yz_view_policy' LANGUAGE c STRICT STABLE;
COMMENT ON FUNCTION yezzey.policy_of IS 'feeds yezzey.offload_metadata';

CREATE VIEW yezzey.offload_metadata AS
SELECT c.oid AS reloid, yezzey.policy_of(c.oid) AS relpolicy
FROM pg_catalog.pg_class c
WHERE yezzey.policy_of(c.oid) IS NOT NULL;
COMMENT ON VIEW yezzey.offload_metadata IS
    'the policy of each table: 1 remote_always, 2 cache_writes, 3 local';

CREATE FUNCTION yezzey.virtual_index_of(rel oid)
RETURNS TABLE (reloid oid, relfilenode oid, blkno integer, offset_start bigint,
               offset_finish bigint, encrypted integer, reused integer, modcount bigint,
               lsn pg_lsn, x_path text)
AS 'MODULE_PATHNAME', 'yz_view_virtual_index' LANGUAGE c STRICT STABLE ROWS 10;
COMMENT ON FUNCTION yezzey.virtual_index_of IS 'feeds yezzey.yezzey_virtual_index';

CREATE VIEW yezzey.yezzey_virtual_index AS
SELECT m.reloid, i.relfilenode, i.blkno, i.offset_start, i.offset_finish, i.encrypted, i.reused,
       i.modcount, i.lsn, i.x_path
FROM yezzey.offload_metadata m, yezzey.virtual_index_of(m.reloid) i;
COMMENT ON VIEW yezzey.yezzey_virtual_index IS 'which range of which segment file each object holds';

CREATE FUNCTION yezzey.segment_files_of(rel oid)
RETURNS TABLE (segno integer, eof bigint, tupcount bigint, modcount bigint)
AS 'MODULE_PATHNAME', 'yz_view_segment_files' LANGUAGE c STRICT STABLE ROWS 2;
COMMENT ON FUNCTION yezzey.segment_files_of IS 'feeds yezzey.aoseg';

CREATE VIEW yezzey.aoseg AS
SELECT m.reloid, s.segno, s.eof, s.tupcount, s.modcount
FROM yezzey.offload_metadata m, yezzey.segment_files_of(m.reloid) s;
COMMENT ON VIEW yezzey.aoseg IS 'the logical EOF, row count and modcount of each segment file';

CREATE FUNCTION yezzey.summary_of(rel oid)
RETURNS TABLE (compression_ratio double precision, policy text, rows bigint, dead_rows bigint,
               delta_rows bigint, stripes bigint, objects bigint, local_bytes bigint,
               external_bytes bigint, external_bloat_bytes bigint, monthly_cost double precision)
AS 'MODULE_PATHNAME', 'yz_view_summary' LANGUAGE c STRICT STABLE ROWS 1;
COMMENT ON FUNCTION yezzey.summary_of IS 'feeds yezzey.tables';

CREATE VIEW yezzey.tables AS
SELECT c.oid AS reloid, n.nspname AS schemaname, c.relname, a.amname AS access_method, s.policy,
       s.rows, s.dead_rows, s.delta_rows, s.stripes, s.objects, s.local_bytes, s.external_bytes,
       s.external_bloat_bytes, pg_catalog.round(s.compression_ratio::numeric, 2) AS compression_ratio,
       pg_catalog.round(s.monthly_cost::numeric, 6) AS monthly_cost
FROM pg_catalog.pg_class c
JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
JOIN pg_catalog.pg_am a ON a.oid = c.relam,
     yezzey.summary_of(c.oid) s;
COMMENT ON VIEW yezzey.tables IS 'the policy, rows, sizes and cost of each append-optimized table';

CREATE FUNCTION yezzey.running_activities()
RETURNS TABLE (pid integer, datid oid, reloid oid, activity text, bytes_done bigint,
               bytes_total bigint, started timestamptz)
AS 'MODULE_PATHNAME', 'yz_running_activities' LANGUAGE c STRICT ROWS 10;
COMMENT ON FUNCTION yezzey.running_activities IS 'feeds yezzey.stat_progress';

CREATE VIEW yezzey.stat_progress AS
SELECT p.pid, p.datid, d.datname, p.reloid, p.activity, p.bytes_done, p.bytes_total, p.started
FROM yezzey.running_activities() p
LEFT JOIN pg_catalog.pg_database d ON d.oid = p.datid;
COMMENT ON VIEW yezzey.stat_progress IS 'running offloads, loads, merges and collections';

GRANT SELECT ON yezzey.offload_metadata, yezzey.yezzey_virtual_index, yezzey.aoseg, yezzey.tables,
    yezzey.stat_progress TO PUBLIC;
