# Background work under an outage or a shortage of worker slots, and yezzey.health.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;
use Yezzey::Lifecycle;

my $rows     = make_rows_query(1, 5000);
my $SETTINGS = "yezzey.maintenance_interval = 100ms\nyezzey.delta_flush_delay = 0\nyezzey.gc_interval = 0\n";

# Tests that the number of rows in yezzey.health that match $condition becomes $count.
sub wait_for_conditions
{
    my ($node, $condition, $count, $name) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return wait_for_query($node,
        "SELECT count(*) = $count FROM yezzey.health WHERE condition ~ '$condition' AND remedy <> ''", $name);
}

# Inserts a row into $table, and tests that the worker flushes it from the delta store.
sub check_flush
{
    my ($node, $table, $name) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;

    $node->run_sql("INSERT INTO $table VALUES (1)");
    return wait_for_query($node, "SELECT delta_rows = 0 FROM yezzey.tables WHERE relname = '$table'", $name);
}

subtest 'an outage of the store' => sub {
    my $minio = Yezzey::Minio->start;
    my $node  = create_node('outage', store => $minio, conf => "${SETTINGS}yezzey.retry_timeout = 1h");

    $node->run_sql('CREATE DATABASE uploads; CREATE TABLE local_table (k int) USING ao_column;' . make_offloaded_table_sql('remote'));
    $node->safe_psql('uploads', 'CREATE EXTENSION yezzey');
    $minio->stop;
    $node->safe_psql('uploads',
        "CREATE TABLE t$_ USING ao_column WITH (offload_policy = cache_writes) AS $rows") for 1 .. 5;
    wait_for_query($node,
        "SELECT count(*) = 1 FROM pg_stat_activity WHERE backend_type = 'yezzey maintenance' AND datname = 'uploads'
         AND xact_start < now() - interval '1 s'", 'a worker waits for the store');
    check_flush($node, 'local_table', 'local tables are maintained during the outage');

    $node->append_conf('postgresql.conf', 'yezzey.retry_timeout = 1s');
    $node->restart;
    $node->run_sql('INSERT INTO remote VALUES (0); CREATE TABLE cached (k int) USING ao_row WITH (offload_policy = cache_writes)');
    wait_for_conditions($node, 'store_failing', 1, 'the outage is reported');
    check_flush($node, 'cached', 'a cache_writes table is flushed to local disk');
    wait_for_conditions($node, 'upload_failing', 7, 'each waiting table is reported');
    is($node->run_sql("SELECT count(*) FROM yezzey.health WHERE datname = 'uploads' AND detail ~ '\"t[1-5]\"'"), 5,
        'the detail names each waiting table');
    $node->run_sql('DROP TABLE cached');
    wait_for_conditions($node, 'upload_failing', 6, 'a dropped table is no longer reported');

    like($node->get_sql_error('CREATE ROLE plain; SET ROLE plain; TABLE yezzey.health'), qr/42501/,
        'yezzey.health requires a privilege');
    is($node->get_sql_error('SET ROLE pg_monitor; TABLE yezzey.health'), '', 'pg_monitor can read yezzey.health');

    $minio->start;
    wait_for_conditions($node, '', 0, 'the conditions end with the outage');
    is($node->safe_psql('uploads', 'SELECT count(*) FROM yezzey.tables WHERE objects > 0'), 5,
        'the tables are uploaded after the outage');
    $node->stop;
};

subtest 'worker slots' => sub {
    my $node = create_node('slots', conf => "${SETTINGS}max_worker_processes = 3");

    wait_for_conditions($node, 'no_worker_slot', 1, 'the lack of a free worker slot is reported');
    like(slurp_file($node->logfile), qr/no_worker_slot.*\n.*Raise max_worker_processes/,
        'the lack of a free worker slot is logged');

    $node->append_conf('postgresql.conf', 'max_worker_processes = 2');
    $node->restart;
    wait_for_conditions($node, 'no_worker_slot', 1, 'the lack of a slot for the launcher is reported');

    $node->append_conf('postgresql.conf', "max_worker_processes = 5\nyezzey.gc_interval = 1s\nyezzey.gc_retention = 0");
    $node->restart;
    $node->run_sql(make_offloaded_table_sql('dropped') . 'DROP TABLE dropped;' . make_offloaded_table_sql('t'));
    check_flush($node, 't', 'two free slots are enough to flush');
    wait_for_query($node, 'SELECT count(*) = 0 FROM yezzey.yezzey_expire_index',
        'two free slots are enough to collect garbage');
    $node->stop;
};

subtest 'causes of retained garbage' => sub {
    my $node = create_node('garbage', conf => $NO_MAINTENANCE_CONF, init => [ allows_streaming => 1 ]);

    $node->run_sql("SELECT pg_create_physical_replication_slot('abandoned', true);" . make_offloaded_table_sql('t'));
    my ($directory) = map { s{/[^/]*$}{}r } get_object_keys($node, 't');
    $node->run_sql('DROP TABLE t');
    collect_garbage($node);
    like($node->run_sql('SELECT condition, detail FROM yezzey.health'), qr/^lagging_replica\|1 .*"abandoned"$/,
        'an abandoned replication slot is reported');

    $node->run_sql("SELECT pg_drop_replication_slot('abandoned')");
    chmod oct(500), $directory;
    collect_garbage($node);
    is($node->run_sql('SELECT condition FROM yezzey.health'), 'delete_failing',
        'a store that rejects deletes is reported');

    chmod oct(700), $directory;
    is(collect_garbage($node), '1|0', 'the object is deleted once the store permits it');
    is($node->run_sql('TABLE yezzey.health'), '', 'the health condition is cleared');
};

done_testing;
