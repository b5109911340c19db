
CREATE FUNCTION yezzey.io_statistics(
    OUT requests bigint, OUT reads bigint, OUT writes bigint,
    OUT bytes_read bigint, OUT bytes_written bigint,
    OUT retries bigint, OUT hedges bigint, OUT slowdowns bigint, OUT failures bigint,
    OUT shared_reads bigint, OUT running bigint, OUT queued bigint, OUT request_limit bigint,
    OUT queue_time_ms float8, OUT request_time_ms float8, OUT latency_ms float8,
    OUT cache_hits bigint, OUT cache_hit_bytes bigint, OUT cache_misses bigint,
    OUT cache_bytes bigint, OUT cache_evictions bigint, OUT cache_errors bigint,
    OUT buffer_bytes bigint, OUT proxy_pid integer, OUT stats_reset timestamptz)
AS 'MODULE_PATHNAME', 'yz_io_statistics' LANGUAGE c;
REVOKE ALL ON FUNCTION yezzey.io_statistics FROM PUBLIC;
GRANT EXECUTE ON FUNCTION yezzey.io_statistics TO pg_read_all_stats;
COMMENT ON FUNCTION yezzey.io_statistics IS 'the row of yezzey.stat_io';

CREATE VIEW yezzey.stat_io AS SELECT * FROM yezzey.io_statistics();
REVOKE ALL ON yezzey.stat_io FROM PUBLIC;
GRANT SELECT ON yezzey.stat_io TO pg_read_all_stats;
COMMENT ON VIEW yezzey.stat_io IS
    'this server''s requests to the object store, their queue, and the disk cache';

CREATE FUNCTION yezzey_drop_cache() RETURNS void
AS 'MODULE_PATHNAME', 'yz_drop_cache' LANGUAGE c;
REVOKE ALL ON FUNCTION yezzey_drop_cache FROM PUBLIC;
COMMENT ON FUNCTION yezzey_drop_cache IS 'empties this server''s caches of objects, on disk and in memory';

CREATE MATERIALIZED VIEW yezzey.store_history USING heap AS
SELECT 0::int8 AS move, ''::text COLLATE "C" AS place
WHERE false;
CREATE INDEX store_history_by_move ON yezzey.store_history (move);
COMMENT ON MATERIALIZED VIEW yezzey.store_history IS
    'the places that this database has written objects to; the last move is the current one';
