
-- All tables share the catalogs, and the exclusive lock under which vacuum truncates one would cancel
-- standby queries on any of them. Vacuum still frees the space for reuse.
DO $$
DECLARE
    catalog regclass;
BEGIN
    FOR catalog IN
        SELECT c.oid FROM pg_catalog.pg_depend JOIN pg_catalog.pg_class AS c ON c.oid = objid
        WHERE deptype = 'e' AND classid = c.tableoid AND c.relkind = 'm'
          AND refclassid = 'pg_catalog.pg_extension'::regclass::oid
          AND refobjid = (SELECT oid FROM pg_catalog.pg_extension WHERE extname = 'yezzey'::name)
        ORDER BY c.oid
    LOOP
        EXECUTE pg_catalog.format('ALTER MATERIALIZED VIEW %s SET WITHOUT CLUSTER, '
                                  'SET (vacuum_truncate = false, toast.vacuum_truncate = false)', catalog);
    END LOOP;
END
$$;
