# pg_upgrade keeps local and offloaded tables, moves no object, and leaves collection safe.
use strict;
use warnings;

use Test::More;
use Yezzey;

my $new_server = "$ENV{YEZZEY_SANDBOX}/new-server";
plan skip_all => 'UPGRADE_PG_CONFIG names no later, staged server' unless -d $new_server;

my $minio    = Yezzey::Minio->start;
my %options  = (store => $minio, prefix => 'data', conf => "yezzey.gc_retention = 0\nyezzey.cache_size = 0");
my @init     = (init => [ extra => ['--data-checksums'] ]);
my $old_node = create_node('old', %options, @init);
my @tables   = qw(local_columns local_rows remote_columns remote_rows partitioned);

$old_node->run_sql(q{
    CREATE TABLE expected AS
    SELECT n AS id, md5(n::text) AS note, n / 8.0 AS amount, ARRAY[n, -n] AS pair FROM generate_series(1, 30000) AS n;
    CREATE TABLE local_columns (LIKE expected) USING ao_column;
    CREATE TABLE local_rows (LIKE expected) USING ao_row;
    CREATE TABLE remote_columns (LIKE expected) USING ao_column WITH (offload_policy = remote_always, compresslevel = 5);
    CREATE TABLE remote_rows (LIKE expected) USING ao_row WITH (offload_policy = remote_always);
    CREATE TABLE partitioned (LIKE expected) PARTITION BY RANGE (id) WITH (appendonly = true, orientation = column);
    CREATE TABLE partitioned_low PARTITION OF partitioned FOR VALUES FROM (MINVALUE) TO (15000);
    CREATE TABLE partitioned_high PARTITION OF partitioned DEFAULT;
    CREATE TABLE never_written (n int) USING ao_column;
    CREATE TABLE dropped USING ao_column WITH (offload_policy = remote_always) AS TABLE expected;
});
my @dropped_keys = split /\n/,
  $old_node->run_sql("SELECT external_storage_filepath FROM yezzey_relation_describe_external_storage_structure('dropped')");
$old_node->run_sql("INSERT INTO $_ TABLE expected; ALTER TABLE $_ ADD PRIMARY KEY (id)") for @tables;
$old_node->run_sql("SELECT yezzey_offload_relation('partitioned_low')");

# Leaves delta rows, tombstones and a column that no stripe has.
my $changes_template = 'DELETE FROM %1$s WHERE id %% 10 = %2$d; UPDATE %1$s SET amount = -%2$d WHERE id BETWEEN 100 AND 110;
                        ALTER TABLE %1$s ADD extra%2$d int DEFAULT 7';
$old_node->run_sql(sprintf $changes_template, $_, 1) for 'expected', @tables;
$old_node->run_sql('DROP TABLE dropped');

# This moves the extension to pg_catalog.
$old_node->run_sql('CREATE DATABASE moved');
$old_node->safe_psql('moved', 'CREATE EXTENSION yezzey; CREATE SCHEMA kept;
                               CREATE TABLE kept.facts USING ao_row AS SELECT 1; DROP SCHEMA public CASCADE');
my $options_query = "SELECT relname, reloptions FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' ORDER BY 1";
my $table_options = $old_node->run_sql($options_query);

# Recent minor releases give every table's columns this option, which a new server from before
# them rejects.
$old_node->safe_psql($_, "UPDATE pg_attribute SET attoptions = NULL WHERE attoptions::text LIKE '{pg_attver=%'")
  for qw(postgres moved);
$old_node->stop;

# With the store down, the upgrade cannot transfer anything.
my $sizes_before = $minio->get_object_sizes('data/');
my $new_node = create_node('new', %options, @init, install_path => $new_server, start => 0);
$minio->stop;
ok($new_node->run_log(
    [
        'pg_upgrade', '--no-sync', '--socketdir' => $new_node->host,
        '--old-datadir' => $old_node->data_dir, '--old-bindir' => "$ENV{YEZZEY_SANDBOX}/server/bin", '--old-port' => $old_node->port,
        '--new-datadir' => $new_node->data_dir, '--new-bindir' => "$new_server/bin", '--new-port' => $new_node->port
    ]),
    'pg_upgrade needs no store')
  or die map { PostgreSQL::Test::Utils::slurp_file($_) } glob $new_node->data_dir . '/pg_upgrade_output.d/*/log/*dump*.log';
$minio->start;
$new_node->start;

$new_node->check_same_rows($_, 'expected', "$_ has its rows") for @tables;
is($new_node->safe_psql('moved', "SELECT count(*) FROM kept.facts, pg_catalog.yezzey_offload_relation_status('kept.facts')"),
    1, 'an extension in pg_catalog is kept');
is($new_node->run_sql($options_query), $table_options, 'options and policies are kept');
is($new_node->run_sql('SET enable_seqscan = off; SELECT amount FROM remote_columns WHERE id = 105'), -1,
    'indexes work');
like($new_node->get_sql_error('INSERT INTO remote_rows (id) VALUES (2)'), qr/23505/, 'keys stay unique');

for ('expected', @tables) {
    $new_node->run_sql("INSERT INTO $_ (id) SELECT generate_series(40000, 50000);" . sprintf $changes_template, $_, 2);
}
$new_node->run_sql('INSERT INTO never_written VALUES (1)');
is($new_node->run_sql('TABLE never_written'), 1, 'an empty table accepts rows');

is($new_node->run_sql('SELECT count(*) FROM yezzey_vacuum_garbage(true) WHERE deleted'), 0,
    'the new cluster deletes nothing while the old one could still be started');
my $sizes_after = $minio->get_object_sizes('data/');
is_deeply([ grep { !$sizes_after->{$_} } keys %$sizes_before ], [], 'no object was deleted');

$old_node->start;
$old_node->check_same_rows('remote_columns', 'expected', 'the old cluster still reads its tables');
$old_node->stop;

$new_node->run_sql('SELECT yezzey_claim_storage(); SELECT yezzey_release_pin(server) FROM yezzey.pins');
wait_until('the dropped table is collected', sub {
    $new_node->run_sql('SELECT count(*) FROM yezzey_vacuum_garbage(true)');
    my $remaining = $minio->get_object_sizes('data/');
    !grep { $remaining->{$_} } @dropped_keys;
});
for (@tables) {
    $new_node->run_sql("SELECT yezzey_compact('$_'); VACUUM $_");
    $new_node->check_same_rows($_, 'expected', "$_ has its rows after writes, collection and compaction");
}
is($new_node->run_sql("SELECT count(*) FROM yezzey_verify('remote_columns')"), 0, 'verification finds nothing');

done_testing;
