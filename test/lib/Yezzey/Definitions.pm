# Describes the extension's objects without OIDs, so that two databases can be compared.
package Yezzey::Definitions;

use strict;
use warnings;

use Exporter 'import';

our @EXPORT = qw(get_extension_definitions);

# Objects are the extension's members, whatever else is in its schema, and their indexes, rules,
# triggers, constraints and policies. Each is listed even if no branch knows its catalog.
# The column option pg_attver is left out: the server sets it, to another value in each database.
my $DEFINITIONS_QUERY = <<'END';
SET search_path = pg_catalog;
CREATE FUNCTION pg_temp.sort_acl(aclitem[]) RETURNS text LANGUAGE sql
    AS $$SELECT string_agg(item::text, ',' ORDER BY item::text) FROM unnest($1) AS item$$;
WITH extension AS (SELECT * FROM pg_extension WHERE extname = 'yezzey'),
top_level AS (
    SELECT classid, objid, bool_or(deptype = 'e') AS is_member FROM pg_depend
    WHERE (refclassid, refobjid, deptype) = ('pg_extension'::regclass, (SELECT oid FROM extension), 'e')
       OR (refclassid, refobjid) = ('pg_namespace'::regclass, 'yezzey'::regnamespace)
    GROUP BY 1, 2),
object AS (
    TABLE top_level
    UNION SELECT d.classid, d.objid, NULL FROM pg_depend d
    JOIN top_level t ON (t.classid, t.objid) = (d.refclassid, d.refobjid) AND d.deptype IN ('a', 'i')
    WHERE pg_describe_object(d.classid, d.objid, 0) !~ 'pg_toast'),
property(classid, objid, definition) AS (
    SELECT classid, objid, concat('is_member ', is_member) FROM object
    UNION ALL SELECT classoid, objoid, concat('comment ', objsubid, ' ', description) FROM pg_description
    UNION ALL SELECT classoid, objoid, concat('initial privileges ', objsubid, ' ', pg_temp.sort_acl(initprivs))
        FROM pg_init_privs
    UNION ALL SELECT tableoid, oid, (nspowner::regrole, pg_temp.sort_acl(nspacl))::text FROM pg_namespace
    UNION ALL SELECT tableoid, oid, (amtype, amhandler)::text FROM pg_am
    UNION ALL SELECT tableoid, oid, (evtevent, evtfoid::regproc, evtenabled, evttags)::text FROM pg_event_trigger
    UNION ALL SELECT tableoid, oid, (castfunc::regprocedure, castcontext, castmethod)::text FROM pg_cast
    UNION ALL SELECT tableoid, oid,
        (proowner::regrole, pg_temp.sort_acl(coalesce(proacl, acldefault('f', proowner))),
         CASE WHEN prokind <> 'a' THEN pg_get_functiondef(oid) END)::text
        FROM pg_proc WHERE oid IN (SELECT objid FROM object)
    UNION ALL SELECT tableoid, oid,
        (relkind, relpersistence, relowner::regrole, pg_temp.sort_acl(relacl), reloptions, reltablespace,
         relispopulated, relreplident, relrowsecurity, relforcerowsecurity,
         (SELECT amname FROM pg_am WHERE oid = relam),
         (SELECT concat('toast ', reloptions) FROM pg_class WHERE oid = c.reltoastrelid))::text
        FROM pg_class c
    UNION ALL SELECT 'pg_class'::regclass, attrelid,
        (attnum, attname, format_type(atttypid, atttypmod), attcollation::regcollation, attnotnull, attstorage,
         attcompression, attstattarget, pg_temp.sort_acl(attacl),
         ARRAY(SELECT o FROM unnest(attoptions) AS o WHERE o !~ '^pg_attver='))::text
        FROM pg_attribute WHERE attnum > 0 AND attrelid IN (SELECT objid FROM object)
    UNION ALL SELECT 'pg_class'::regclass, indexrelid, (pg_get_indexdef(indexrelid), indisvalid, indisclustered)::text
        FROM pg_index WHERE indexrelid IN (SELECT objid FROM object)
    UNION ALL SELECT tableoid, oid, pg_get_ruledef(oid) FROM pg_rewrite WHERE oid IN (SELECT objid FROM object)
    UNION ALL SELECT tableoid, oid, (pg_get_triggerdef(oid), tgenabled)::text FROM pg_trigger
    UNION ALL SELECT tableoid, oid, pg_get_constraintdef(oid) FROM pg_constraint WHERE oid IN (SELECT objid FROM object)
    UNION ALL SELECT tableoid, oid, (polcmd, polpermissive, polroles::regrole[], pg_get_expr(polqual, polrelid))::text
        FROM pg_policy)
SELECT regexp_replace(pg_describe_object(classid, objid, 0) || ': ' || definition, '\s+', ' ', 'g')
FROM object JOIN property USING (classid, objid)
UNION ALL
SELECT 'extension: ' || (extversion, extnamespace::regnamespace, extrelocatable, extconfig::regclass[], extcondition,
                         obj_description(oid, 'pg_extension'))::text
FROM extension
END

# Returns one line for each property of each extension object in $database of $node, sorted.
sub get_extension_definitions
{
    my ($node, $database) = @_;
    my @lines = sort split /\n/, $node->safe_psql($database, $DEFINITIONS_QUERY);
    return @lines;
}

1;
