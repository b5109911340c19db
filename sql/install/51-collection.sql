
CREATE FUNCTION yezzey_vacuum_garbage(confirm boolean DEFAULT false)
RETURNS TABLE (path text, bytes bigint, deleted boolean, reason text)
AS 'MODULE_PATHNAME', 'yz_vacuum_garbage' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_vacuum_garbage IS
    'reports each unreferenced object of the cluster; with confirm, deletes what nothing needs';

CREATE FUNCTION yezzey_vacuum_relation(rel regclass, confirm boolean DEFAULT false)
RETURNS TABLE (path text, bytes bigint, deleted boolean, reason text)
AS 'MODULE_PATHNAME', 'yz_vacuum_relation' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_vacuum_relation(regclass, boolean) IS
    'yezzey_vacuum_garbage for the objects of one table';

CREATE FUNCTION yezzey_vacuum_relation(
    schema_name text, table_name text, confirm boolean DEFAULT false)
RETURNS TABLE (path text, bytes bigint, deleted boolean, reason text)
AS 'MODULE_PATHNAME', 'yz_vacuum_relation' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_vacuum_relation(text, text, boolean) IS
    'yezzey_vacuum_garbage for the objects of one table';

CREATE FUNCTION yezzey_vacuum_garbage_relation(rel regclass, confirm boolean DEFAULT false)
RETURNS TABLE (path text, bytes bigint, deleted boolean, reason text)
AS 'MODULE_PATHNAME', 'yz_vacuum_relation' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_vacuum_garbage_relation(regclass, boolean) IS
    'yezzey_vacuum_garbage for the objects of one table';

CREATE FUNCTION yezzey_vacuum_garbage_relation(
    schema_name text, table_name text, confirm boolean DEFAULT false)
RETURNS TABLE (path text, bytes bigint, deleted boolean, reason text)
AS 'MODULE_PATHNAME', 'yz_vacuum_relation' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_vacuum_garbage_relation(text, text, boolean) IS
    'yezzey_vacuum_garbage for the objects of one table';

CREATE FUNCTION yezzey.read_garbage()
RETURNS TABLE (path text, bytes bigint, is_upload boolean, expire_lsn pg_lsn,
               expire_time timestamptz, reason text, refusals integer, retry_at timestamptz)
AS 'MODULE_PATHNAME', 'yz_read_garbage' LANGUAGE c;
COMMENT ON FUNCTION yezzey.read_garbage IS 'the rows of yezzey.garbage';

CREATE VIEW yezzey.garbage AS SELECT * FROM yezzey.read_garbage();
COMMENT ON VIEW yezzey.garbage IS 'the unreferenced objects that the last collection kept, and why';

CREATE FUNCTION yezzey_set_backup_horizon(lsn pg_lsn) RETURNS void
AS 'MODULE_PATHNAME', 'yz_set_backup_horizon' LANGUAGE c;
COMMENT ON FUNCTION yezzey_set_backup_horizon IS
    'records the start LSN of the oldest backup that is still kept';

CREATE FUNCTION yezzey_clear_backup_horizon() RETURNS void
AS 'MODULE_PATHNAME', 'yz_clear_backup_horizon' LANGUAGE c;
COMMENT ON FUNCTION yezzey_clear_backup_horizon IS 'forgets the backup horizon';

CREATE FUNCTION yezzey_backup_horizon() RETURNS pg_lsn
AS 'MODULE_PATHNAME', 'yz_get_backup_horizon' LANGUAGE c;
COMMENT ON FUNCTION yezzey_backup_horizon IS 'the backup horizon, or null if none is set';

CREATE FUNCTION yezzey_claim_storage() RETURNS void
AS 'MODULE_PATHNAME', 'yz_claim_storage' LANGUAGE c;
COMMENT ON FUNCTION yezzey_claim_storage IS
    'makes this server the one that may delete objects, and pins the former owner';

CREATE FUNCTION yezzey_release_pin(server text) RETURNS void
AS 'MODULE_PATHNAME', 'yz_release_pin' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey_release_pin IS
    'stops keeping objects for a server that is gone for good';

CREATE FUNCTION yezzey.read_servers(owner boolean)
RETURNS TABLE (server text, is_this_server boolean, location text, system_identifier bigint,
               timeline bigint, in_recovery boolean, lsn pg_lsn, since timestamptz)
AS 'MODULE_PATHNAME', 'yz_read_servers' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey.read_servers IS 'the rows of yezzey.storage_owner or yezzey.pins';

CREATE VIEW yezzey.storage_owner AS
SELECT server, is_this_server, location, system_identifier, timeline, since
FROM yezzey.read_servers(true);
COMMENT ON VIEW yezzey.storage_owner IS 'the server that may delete objects under the prefix';

CREATE VIEW yezzey.pins AS SELECT * FROM yezzey.read_servers(false);
COMMENT ON VIEW yezzey.pins IS 'the other servers for which objects are kept';

REVOKE ALL ON FUNCTION
    yezzey_vacuum_garbage, yezzey_set_backup_horizon, yezzey_clear_backup_horizon,
    yezzey_claim_storage, yezzey_release_pin, yezzey.read_garbage, yezzey.read_servers
FROM PUBLIC;
GRANT EXECUTE ON FUNCTION yezzey.read_garbage, yezzey.read_servers TO pg_read_all_stats;
GRANT SELECT ON yezzey.garbage, yezzey.storage_owner, yezzey.pins TO pg_read_all_stats;
