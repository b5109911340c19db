
CREATE MATERIALIZED VIEW yezzey.expired USING heap AS
SELECT 0::oid AS reloid, 0::oid AS relfileoid, '0/0'::pg_lsn AS last_use_lsn,
       '0/0'::pg_lsn AS expire_lsn, 'epoch'::timestamptz AS expire_time, 0::int8 AS pending_xid,
       0::int4 AS segment, 0::int8 AS bytes, ''::text COLLATE "C" AS path
WHERE false;
CREATE INDEX expired_by_path ON yezzey.expired (path);
CREATE INDEX expired_by_pending_xid ON yezzey.expired (pending_xid, reloid);
COMMENT ON MATERIALIZED VIEW yezzey.expired IS 'the expire index: objects that tables have let go';

CREATE VIEW yezzey.yezzey_expire_index WITH (security_barrier) AS
SELECT reloid, relfileoid, last_use_lsn, expire_lsn, path AS x_path, expire_time, bytes
FROM yezzey.expired
WHERE pg_has_role('pg_read_all_stats', 'USAGE') OR has_table_privilege(reloid, 'SELECT');
GRANT SELECT ON yezzey.yezzey_expire_index TO PUBLIC;
COMMENT ON VIEW yezzey.yezzey_expire_index IS
    'objects that tables of this database have let go, and that are not yet collected';
