-- Revokes what the installer's ALTER DEFAULT PRIVILEGES gave on the objects that this script created.
-- Members that existed before it are skipped, since their privileges are the administrator's.
DO $$
DECLARE
    command text;
BEGIN
    FOR command IN
        SELECT DISTINCT pg_catalog.format(
            'REVOKE %s ON %s %s FROM %s', granted.privilege_type, member.kind,
            (pg_catalog.pg_identify_object(classid, objid, 0)).identity,
            COALESCE(NULLIF(granted.grantee, 0::oid)::regrole::text, 'PUBLIC'))
        FROM pg_catalog.pg_depend,
        LATERAL (SELECT 'TABLE', relacl, relowner, relkind = 'v' FROM pg_catalog.pg_class
                 WHERE tableoid = classid AND oid = objid
                 UNION ALL
                 SELECT 'FUNCTION', proacl, proowner, true FROM pg_catalog.pg_proc
                 WHERE tableoid = classid AND oid = objid
                 UNION ALL
                 SELECT 'SCHEMA', nspacl, nspowner, true FROM pg_catalog.pg_namespace
                 WHERE tableoid = classid AND oid = objid) AS member(kind, acl, owner, is_interface),
        pg_catalog.aclexplode(member.acl) AS granted
        WHERE deptype = 'e' AND refclassid = 'pg_catalog.pg_extension'::regclass::oid
          AND refobjid = (SELECT oid FROM pg_catalog.pg_extension WHERE extname = 'yezzey'::name)
          AND classid::text || '/'::text || objid::text
              <> ALL (pg_catalog.current_setting('yezzey_update.existing_members')::text[])
          AND granted.grantee <> member.owner
          AND NOT (member.is_interface
                   AND granted.grantee IN (0::oid, 'pg_read_all_stats'::regrole::oid)
                   AND granted.privilege_type IN ('SELECT', 'EXECUTE', 'USAGE'))
    LOOP
        EXECUTE command;
    END LOOP;
END
$$;
