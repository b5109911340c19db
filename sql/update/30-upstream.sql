-- The functions of Yezzey for Greenplum 2.0, and the forms of 1.8 that take crazyDrop. Each calls
-- a function of this extension with the caller's privileges, so the grants on that function apply.
-- crazyDrop is ignored.
-- The bodies are bound here, and depend neither on search_path nor on the extension's schema.

CREATE FUNCTION yezzey_vacuum_garbage(confirm boolean, crazyDrop boolean)
RETURNS TABLE (path text, bytes bigint, deleted boolean, reason text) STRICT
BEGIN ATOMIC SELECT * FROM yezzey_vacuum_garbage(confirm); END;
COMMENT ON FUNCTION yezzey_vacuum_garbage(boolean, boolean) IS
    'yezzey_vacuum_garbage(confirm); crazyDrop has no effect';

CREATE FUNCTION yezzey.collect_tablespace(tablespace oid, confirm boolean)
RETURNS TABLE (path text, bytes bigint, deleted boolean, reason text)
AS 'MODULE_PATHNAME', 'yz_vacuum_tablespace' LANGUAGE c STRICT;
COMMENT ON FUNCTION yezzey.collect_tablespace IS 'internal: the rows of yezzey.vacuum_tablespace';

-- Upstream's collections return status = true, also if there is no garbage: hence the outer joins.

CREATE FUNCTION yezzey.vacuum(confirm boolean DEFAULT false, crazyDrop boolean DEFAULT false)
RETURNS TABLE (status boolean, path text, bytes bigint, deleted boolean, reason text) STRICT
BEGIN ATOMIC SELECT * FROM (SELECT true) AS s LEFT JOIN yezzey_vacuum_garbage(confirm) ON true; END;
COMMENT ON FUNCTION yezzey.vacuum IS 'Yezzey 2.0''s name for yezzey_vacuum_garbage';

CREATE FUNCTION yezzey.vacuum_tablespace(
    tablespace oid, confirm boolean DEFAULT false, crazyDrop boolean DEFAULT false)
RETURNS TABLE (status boolean, path text, bytes bigint, deleted boolean, reason text) STRICT
BEGIN ATOMIC
    SELECT * FROM (SELECT true) AS s LEFT JOIN yezzey.collect_tablespace(tablespace, confirm) ON true;
END;
COMMENT ON FUNCTION yezzey.vacuum_tablespace IS
    'yezzey_vacuum_garbage for this database''s tables in one tablespace, and its dropped tables';

CREATE FUNCTION yezzey.collect_obsolete()
RETURNS TABLE (status boolean, path text, bytes bigint, deleted boolean, reason text)
BEGIN ATOMIC SELECT * FROM yezzey.vacuum(false); END;
COMMENT ON FUNCTION yezzey.collect_obsolete IS 'Yezzey 2.0''s name for yezzey_vacuum_garbage(false)';

CREATE FUNCTION yezzey.delete_obsolete(crazyDrop boolean DEFAULT false)
RETURNS TABLE (status boolean, path text, bytes bigint, deleted boolean, reason text) STRICT
BEGIN ATOMIC SELECT * FROM yezzey.vacuum(true); END;
COMMENT ON FUNCTION yezzey.delete_obsolete IS 'Yezzey 2.0''s name for yezzey_vacuum_garbage(true)';

CREATE FUNCTION yezzey_collect_obsolete()
RETURNS TABLE (status boolean, path text, bytes bigint, deleted boolean, reason text)
BEGIN ATOMIC SELECT * FROM yezzey.collect_obsolete(); END;
COMMENT ON FUNCTION yezzey_collect_obsolete IS 'Yezzey 1.8''s name for yezzey.collect_obsolete';

CREATE FUNCTION yezzey_delete_obsolete(crazyDrop boolean DEFAULT false)
RETURNS TABLE (status boolean, path text, bytes bigint, deleted boolean, reason text) STRICT
BEGIN ATOMIC SELECT * FROM yezzey.delete_obsolete(); END;
COMMENT ON FUNCTION yezzey_delete_obsolete IS 'Yezzey 1.8''s name for yezzey.delete_obsolete';

-- The functions that take a table, once for each type of that argument.
DO $$
DECLARE
    table_type text;
    function_name text;
    parameters text;
    arguments text;
BEGIN
    FOREACH table_type IN ARRAY ARRAY['regclass', 'text', 'name'] LOOP
        EXECUTE pg_catalog.format($sql$
            CREATE FUNCTION yezzey.offload_relation(relation %1$s) RETURNS void
            RETURN yezzey_offload_relation(relation);
            COMMENT ON FUNCTION yezzey.offload_relation(%1$s) IS
                'Yezzey 2.0''s name for yezzey_offload_relation';

            CREATE FUNCTION yezzey.load_relation(relation %1$s) RETURNS void
            RETURN yezzey_load_relation(relation);
            COMMENT ON FUNCTION yezzey.load_relation(%1$s) IS
                'Yezzey 2.0''s name for yezzey_load_relation';

            CREATE FUNCTION yezzey.offload_relation_status(relation %1$s)
            RETURNS TABLE (reloid oid, segindex integer, local_bytes bigint, local_commited_bytes bigint,
                           external_bytes bigint, external_bloat_bytes bigint)
            BEGIN ATOMIC
                SELECT offload_reloid, segindex, local_bytes, local_bytes, external_bytes, external_bloat_bytes
                FROM yezzey_offload_relation_status(relation);
            END;
            COMMENT ON FUNCTION yezzey.offload_relation_status(%1$s) IS
                'Yezzey 2.0''s name for yezzey_offload_relation_status';

            CREATE FUNCTION yezzey.offload_relation_status_per_filesegment(relation %1$s)
            RETURNS TABLE (reloid oid, segindex integer, segfileindex integer, local_bytes bigint,
                           local_commited_bytes bigint, external_bytes bigint, external_bloat_bytes bigint)
            BEGIN ATOMIC
                SELECT offload_reloid, segindex, segfileindex, local_bytes, local_bytes, external_bytes,
                       external_bloat_bytes
                FROM yezzey_offload_relation_status_per_filesegment(relation);
            END;
            COMMENT ON FUNCTION yezzey.offload_relation_status_per_filesegment(%1$s) IS
                'Yezzey 2.0''s name for yezzey_offload_relation_status_per_filesegment';

            CREATE FUNCTION yezzey.relation_describe_external_storage_structure(relation %1$s)
            RETURNS TABLE (reloid oid, segindex integer, segfileindex integer, external_storage_filepath text,
                           local_bytes bigint, local_commited_bytes bigint, external_bytes bigint)
            BEGIN ATOMIC SELECT * FROM yezzey_relation_describe_external_storage_structure(relation); END;
            COMMENT ON FUNCTION yezzey.relation_describe_external_storage_structure(%1$s) IS
                'Yezzey 2.0''s name for yezzey_relation_describe_external_storage_structure';

            CREATE FUNCTION yezzey.vacuum_relation(
                relation %1$s, confirm boolean DEFAULT false, crazyDrop boolean DEFAULT false)
            RETURNS TABLE (status boolean, path text, bytes bigint, deleted boolean, reason text) STRICT
            BEGIN ATOMIC
                SELECT * FROM (SELECT true) AS s LEFT JOIN yezzey_vacuum_relation(relation, confirm) ON true;
            END;
            COMMENT ON FUNCTION yezzey.vacuum_relation(%1$s, boolean, boolean) IS
                'Yezzey 2.0''s name for yezzey_vacuum_relation'$sql$, table_type);
    END LOOP;

    FOR function_name, parameters, arguments IN
        SELECT * FROM (VALUES ('yezzey_vacuum_relation'), ('yezzey_vacuum_garbage_relation')) AS names,
            (VALUES ('rel regclass', 'rel'), ('rel text', 'rel'), ('rel name', 'rel'),
                    ('schema_name text, table_name text', 'schema_name, table_name')) AS forms
    LOOP
        EXECUTE pg_catalog.format($sql$
            CREATE FUNCTION %1$I(%2$s, confirm boolean, crazyDrop boolean)
            RETURNS TABLE (path text, bytes bigint, deleted boolean, reason text) STRICT
            BEGIN ATOMIC SELECT * FROM %1$I(%3$s, confirm); END;
            COMMENT ON FUNCTION %1$I(%2$s, boolean, boolean) IS
                'yezzey_vacuum_garbage for the objects of one table; crazyDrop has no effect'$sql$,
            function_name, parameters, arguments);
    END LOOP;
END
$$;
