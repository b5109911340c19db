# The collection functions of Yezzey for Greenplum delete what yezzey_vacuum_garbage does, within their scope.
use strict;
use warnings;

use Test::More;
use Yezzey;

my $node = create_node('main',
    conf => "yezzey.gc_retention = 0\nyezzey.maintenance_interval = 0\nallow_in_place_tablespaces = on");
my $OTHER_TABLESPACE_OID = q{(SELECT oid FROM pg_tablespace WHERE spcname = 'other')};

# Creates $table in $tablespace with one object, runs $release_sql on it, and returns the object's path.
sub make_garbage
{
    my ($table, $tablespace, $release_sql) = @_;

    return $node->run_sql(qq{
        CREATE TABLE $table USING ao_row WITH (offload_policy = remote_always, autovacuum_enabled = off)
            TABLESPACE $tablespace AS SELECT generate_series(1, 5000);
        SELECT external_storage_filepath FROM yezzey.relation_describe_external_storage_structure('$table');
        $release_sql $table});
}

sub collect_until_deleted
{
    my ($call, @paths) = @_;

    wait_until("$call deletes the objects", sub { $node->run_sql("SELECT FROM $call"); !grep { -e } @paths });
    return;
}

$node->run_sql("CREATE TABLESPACE other LOCATION ''; CREATE ROLE operator");
my $in_default = make_garbage('in_default', 'pg_default', 'TRUNCATE');
my $in_other   = make_garbage('in_other',   'other',      'TRUNCATE');
my $dropped    = make_garbage('dropped',    'other',      'DROP TABLE');

is($node->run_sql("SELECT count(*), bool_and(status), bool_or(deleted) FROM $_"), '3|t|f', "$_ only reports")
  for 'yezzey.vacuum()', 'yezzey.vacuum(crazyDrop := true)', 'yezzey.collect_obsolete()', 'yezzey_collect_obsolete()';
like($node->get_sql_error("SET ROLE operator; SELECT $_"), qr/42501/, "an ordinary role cannot call $_")
  for 'yezzey.vacuum(true)', 'yezzey.delete_obsolete()', 'yezzey_vacuum_garbage(true, true)',
  "yezzey.vacuum_tablespace($OTHER_TABLESPACE_OID, true)", "yezzey.vacuum_relation('in_other', true)";
is($node->run_sql('GRANT EXECUTE ON FUNCTION yezzey_vacuum_garbage(boolean) TO operator;
                   SET ROLE operator; SELECT count(*) FROM yezzey.vacuum()'),
    3, 'a grant on yezzey_vacuum_garbage covers its other names');

collect_until_deleted("yezzey.vacuum_tablespace($OTHER_TABLESPACE_OID, true, true)", $in_other, $dropped);
ok(-e $in_default, 'vacuum_tablespace keeps the objects of another tablespace');

my $table_count = 0;
for my $call ('yezzey.vacuum(true, true)', 'yezzey.delete_obsolete(true)', 'yezzey_delete_obsolete()',
    'yezzey_vacuum_garbage(true, true)', "yezzey.vacuum_relation('\@', true)", "yezzey_vacuum_garbage_relation('\@', true, true)")
{
    my $table = 'table_' . ++$table_count;
    my $path  = make_garbage($table, 'pg_default', 'TRUNCATE');

    ok(-e $path, "there is an object for $call to delete");
    collect_until_deleted($call =~ s/@/$table/r, $path);
}

done_testing;
