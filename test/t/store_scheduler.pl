# The request and bandwidth limits that all sessions share, and how requests are coalesced, hedged and freed.
use strict;
use warnings;

use Test::More;
use Yezzey;
use Yezzey::Io;
use Yezzey::DocExamples;
use Yezzey::FaultProxy;

my $fault_proxy    = Yezzey::FaultProxy->start(Yezzey::Minio->start, delay_ms => 20);
my $node           = create_node('main', store => $fault_proxy, conf => 'yezzey.cache_size = 0');
my $large_checksum = create_random_table($node, 'large', 7);
my $scan_query     = make_checksum_query('large');
my $small_checksum = create_random_table($node, 'small', 1);

# Waits until $count client backends wait for the store.
sub wait_for_blocked_backends
{
    my ($count) = @_;
    return $node->poll_query_until('postgres', "SELECT count(*) = $count FROM pg_stat_activity
        WHERE wait_event_type = 'Extension' AND state = 'active' AND backend_type = 'client backend'
          AND pid <> pg_backend_pid()");
}

$fault_proxy->reset_state;
is($node->run_sql($scan_query), $large_checksum, 'a cold scan returns the correct checksum');
cmp_ok($fault_proxy->get_counter('peak'), '>=', 4, 'a cold scan fetches ranges concurrently');
cmp_ok(measure_io_delta($node, 'bytes_read', sub { $node->run_sql("BEGIN; $scan_query; $scan_query; COMMIT") }), '>=',
    2 * 7 * 2**20,
    'without a cache every query reads the store');
cmp_ok(measure_io_delta($node, 'bytes_read', sub { $node->run_sql('SELECT max(c1 % 7) FROM large') }), '<', 2 * 2**20,
    'a query reads only the columns that it needs');

my $hedge_count = measure_io_delta($node, 'hedges', sub {
    $fault_proxy->inject_fault('delay', match => $DATA_READ, amount => 60_000);
    is($node->run_sql("SET statement_timeout = '9s'; $scan_query"), $large_checksum,
        'one very late response does not block a scan');
});
cmp_ok($hedge_count, '>=', 1, 'the late request is hedged');

# With every request slot in use nothing is hedged, and the scans block until all have sent their requests.
$node->alter_system('yezzey.max_requests' => 1);
my $bytes = measure_io_delta($node, 'bytes_read', sub {
    $fault_proxy->inject_fault('truncate_response', match => $DATA_READ, times => -1);
    my @pending_scans = map { start_sql($node, make_checksum_query('small')) } 1 .. 3;

    ok(wait_for_blocked_backends(3), 'waits show in pg_stat_activity');
    is($node->run_sql("SELECT DISTINCT wait_event FROM pg_stat_activity WHERE query ~ '^SELECT count.*small' AND wait_event IS NOT NULL"),
        $node->run_sql('SHOW server_version_num') >= 170000 ? 'YezzeyRead' : 'Extension',
            'the wait event has its own name on servers that support it');
    $fault_proxy->reset_state;
    is($_->(), $small_checksum, 'each of the concurrent identical scans is correct') for @pending_scans;
});
cmp_ok($bytes, '<', 1.5 * 2**20, 'identical reads in flight are shared');

$node->alter_system('yezzey.max_requests' => 2);
$fault_proxy->reset_state;
my @pending_scans = map { start_sql($node, "$scan_query WHERE c$_ <> 0") } 1 .. 3;
is($_->(), $large_checksum, 'a scan is correct with yezzey.max_requests = 2') for @pending_scans;

# The fault proxy may still count a request briefly after YProxy has received its last byte.
cmp_ok($fault_proxy->get_counter('peak'), '<=', 4, 'yezzey.max_requests limits the whole server');

$fault_proxy->inject_fault('stall', match => $DATA_READ, times => -1);
my $wait_for_blocked_scan = start_sql($node, $scan_query);
wait_for_blocked_backends(1);
is(get_io_stat($node, 'running, queued > 0'), '2|t', 'requests beyond the limit are queued');
$node->run_sql("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE query ~ '^SELECT count.*large'");
like($wait_for_blocked_scan->(), qr/canceling statement/, 'a waiting scan is canceled');
ok($node->poll_query_until('postgres', 'SELECT running + queued + buffer_bytes = 0 FROM yezzey.stat_io'),
    'the requests of a canceled scan are freed');
$fault_proxy->reset_state;

$node->alter_system('yezzey.max_requests' => 64);
$fault_proxy->inject_error(503, 'SlowDown', match => $DATA_READ, times => 3);
is($node->run_sql($scan_query), $large_checksum, 'SlowDown is retried');
is(get_io_stat($node, 'slowdowns, request_limit < 32'), '3|t', 'SlowDown lowers the request limit');

$node->alter_system('yezzey.max_bandwidth' => '5MB', 'yezzey.max_requests' => 32);
cmp_ok(measure_seconds(sub { is($node->run_sql($scan_query), $large_checksum, 'a throttled scan is correct') }), '>',
    1.2,
    'yezzey.max_bandwidth throttles a scan');
$node->run_sql('CREATE TABLE moved USING ao_column AS ' . make_random_rows_query(7));
cmp_ok(measure_seconds(sub { $node->run_sql("SELECT yezzey_offload_relation('moved')") }), '>', 1.2,
    'yezzey.max_bandwidth throttles an upload');
$node->alter_system('yezzey.max_bandwidth' => 0);
is($node->run_sql(make_checksum_query('moved')), $large_checksum, 'the throttled upload is complete');

$node->run_sql('CREATE ROLE unprivileged_role; CREATE ROLE exporter IN ROLE pg_monitor');
for my $sql ('SELECT * FROM yezzey.stat_io', 'SELECT yezzey.io_statistics()', 'SELECT yezzey_drop_cache()',
    'SHOW yezzey.s3_endpoint')
{
    like($node->get_sql_error("SET ROLE unprivileged_role; $sql"), qr/42501/, "an ordinary user may not $sql");
}
for my $name (qw(storage_url s3_endpoint s3_region s3_ca_file)) {
    like($node->get_sql_error("SET ROLE unprivileged_role; SET yezzey.$name = 'x'"), qr/cannot be changed now/,
        "an ordinary user may not set $name");
}
is((stat $node->data_dir . '/pgsql_tmp.yezzey')[2] & oct(777), oct(700),
    "only the server's user can access the cache directory");

my ($metrics_query) = get_sql_blocks('docs/object-store.md', 'Monitoring');
like($node->run_sql("SET ROLE exporter; $metrics_query"), qr/^[1-9]\d*(\|[\d.e+-]+)+$/,
    "the manual's monitoring query works for pg_monitor");
done_testing;
