# The steps under "Uninstalling" in docs/upgrading.md leave plain PostgreSQL with every row.
use strict;
use warnings;

use File::Path 'remove_tree';
use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;
use Yezzey::Lifecycle;
use Yezzey::DocExamples;

my @SECTION = ('docs/upgrading.md', 'Uninstalling');
my $ROWS    = make_rows_query(1, 5000);
my @TABLES  = ('local_row', 'remote_column', 'cloned', '"Other schema"."Quoted name"', 'summary', 'partitioned');

my $primary = create_node('primary', init => [ allows_streaming => 1 ], conf => 'yezzey.maintenance_interval = 1s');
$primary->run_sql(make_offloaded_table_sql('remote_column') . qq{
    CREATE TABLE local_row USING ao_row WITH (compresslevel = 3) AS $ROWS;
    ALTER TABLE local_row ADD PRIMARY KEY (k);
    UPDATE local_row SET v = v WHERE k < 10;
    SELECT yezzey_clone_relation('remote_column', 'cloned');
    CREATE SCHEMA "Other schema";
    CREATE UNLOGGED TABLE "Other schema"."Quoted name" USING ao_column AS $ROWS;
    ALTER TABLE "Other schema"."Quoted name" SET LOGGED;
    CREATE MATERIALIZED VIEW summary USING ao_column WITH (offload_policy = remote_always) AS $ROWS;
    CREATE TABLE partitioned (k int, v text) PARTITION BY RANGE (k) WITH (appendonly = true, orientation = column);
    CREATE TABLE partitioned_rest PARTITION OF partitioned DEFAULT;
    INSERT INTO partitioned $ROWS;
    CREATE TABLE tiered (day date) PARTITION BY RANGE (day);
    CREATE TABLE tiered_2001 PARTITION OF tiered FOR VALUES FROM ('2001-01-01') TO ('2002-01-01');
    INSERT INTO tiered VALUES ('2001-02-03');
    SELECT yezzey_set_tiering_policy('tiered', '1 year')});
$primary->poll_query_until('postgres',
    "SELECT policy = 'remote_always' FROM yezzey.tables WHERE relname = 'tiered_2001'")
  or die 'tiered_2001 was not offloaded';
my $standby = create_node_from_backup('standby', $primary);

like($primary->get_sql_error('DROP EXTENSION yezzey'), qr/2BP01.*remote_column/s,
    'the extension is not dropped while tables use it');
is($primary->get_sql_error($_), '', 'the manual: ' . (/(.*)/)[0]) for get_sql_blocks(@SECTION);
$primary->wait_for_catchup($standby);

for my $node ($primary, $standby) {
    $node->stop;
    $node->adjust_conf('postgresql.conf', $_, undef) for 'shared_preload_libraries', 'yezzey';
    local $ENV{PGDATA} = $node->data_dir;
    system_or_bail('sh', '-ec', $_) for get_code_blocks('sh', @SECTION);
    is((run_command([ 'find', $node->data_dir, '-mindepth', 1, '-name', '*yezzey*', '-o', '-name', '*yproxy*' ]))[0],
        '', $node->name . ': the data directory has no file of the extension');
}
remove_tree($primary->store_directory);
$_->start for $primary, $standby;

$primary->run_sql('CREATE TABLE partitioned_new PARTITION OF partitioned FOR VALUES FROM (-10) TO (0); VACUUM FULL');
$primary->wait_for_catchup($standby);
for my $node ($primary, $standby) {
    $node->check_same_rows($_, $ROWS, $node->name . ": $_ has its rows") for @TABLES;
}
is($primary->run_sql('TABLE tiered'), '2001-02-03', 'the tiered table has its row');

my ($schema_dump) = run_command([ 'pg_dump', '--schema-only', $primary->connstr('postgres') ]);
like($schema_dump, qr/CREATE TABLE public.partitioned_new/, 'pg_dump works without the library');
unlike($schema_dump, qr/yezzey|\bao_(row|column)\b|^WITH \(/m, 'the dump has no object or option of the extension');

done_testing;
