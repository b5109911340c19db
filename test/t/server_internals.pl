# One subtest for each file in src/base/internals. Each fails if a major version of PostgreSQL
# changes what that file relies on.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;
use Yezzey::Lifecycle;

my $primary = create_node('primary', init => [ allows_streaming => 'logical' ], conf => $NO_MAINTENANCE_CONF . <<'END');
wal_consistency_checking = heap
wal_keep_size = 1GB
wal_receiver_status_interval = 1
max_standby_streaming_delay = 300ms
log_recovery_conflict_waits = on
deadlock_timeout = 10ms
END
my $standby = create_node_from_backup('standby', $primary);

# Runs $sql, waits for the standby, and returns how many of the new WAL records match $pattern.
sub count_wal_records
{
    my ($pattern, $sql) = @_;
    my $start_lsn = $primary->lsn('insert');

    $primary->run_sql("$sql; CREATE TABLE flush_wal (); DROP TABLE flush_wal");
    $primary->wait_for_catchup($standby);

    my ($records) = run_command(
        [ 'pg_waldump', '-p', $primary->data_dir . '/pg_wal', '-s', $start_lsn, '-e', $primary->lsn('flush') ]);
    return scalar grep { /$pattern/ } split /\n/, $records;
}

sub decode_changes
{
    return $primary->run_sql(q{SELECT data FROM pg_logical_slot_get_changes('changes', NULL, NULL) WHERE data LIKE 'table %'});
}

subtest result_set_hook => sub {
    like(slurp_file($primary->logfile), qr/a base backup has set the yezzey backup horizon/, 'BASE_BACKUP is detected');
    $primary->run_sql('SELECT yezzey_clear_backup_horizon()');
};

# The groups have totals that are positive, negative, zero, and multiples of a numeric's base.
$primary->run_sql(q{
    CREATE TABLE numbers_heap AS
    SELECT n % 5 AS grp, v::int2 AS int2_value, (v * 60000)::int4 AS int4_value, v * 300000000000000 AS int8_value,
           v * 1.25 AS numeric_value, v::float4 AS float4_value, v::float8 AS float8_value,
           v * 1e30 AS long_value
    FROM generate_series(1, 30000) AS n,
         LATERAL (SELECT (ARRAY[n, -n, 0, 10000, NULL])[n % 5 + 1]::int8 AS v) AS value;
    CREATE TABLE numbers USING ao_column AS TABLE numbers_heap;
    ANALYZE numbers});

my $SERIAL   = 'SET max_parallel_workers_per_gather = 0;';
my $PARALLEL = 'SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0;';

sub check_aggregates
{
    my ($settings, $plan_pattern, $select_list, $name) = @_;
    my $query = "SELECT grp, $select_list FROM %s GROUP BY grp ORDER BY grp";

    like($primary->run_sql(sprintf "$settings EXPLAIN $query", 'numbers'), $plan_pattern, "$name: plan");
    return is($primary->run_sql(sprintf "$settings $query", 'numbers'),
        $primary->run_sql(sprintf $query, 'numbers_heap'), "$name: result");
}

subtest aggregate_states => sub {
    for my $type (qw(int2 int4 int8 numeric float4 float8)) {
        my @functions = split /\n/, $primary->run_sql(
            "SELECT proname FROM pg_aggregate JOIN pg_proc ON oid = aggfnoid
             WHERE proargtypes::text = '$type'::regtype::oid::text AND aggtranstype IN ('internal'::regtype, 'int8[]'::regtype, 'float8[]'::regtype)");

        # The order of additions affects the last digits of a float.
        my $cast = $type =~ /float/ ? '::float4' : '';
        my $select_list = join ', ', map { "$_(${type}_value)$cast" } @functions;

        cmp_ok(scalar @functions, '>=', 7, "$type has avg, variances and deviations");
        check_aggregates($SERIAL,   qr/YezzeyAggregate/,            $select_list, "$type, serial");
        check_aggregates($PARALLEL, qr/Finalize.*YezzeyAggregate/s, $select_list, "$type, parallel");
    }
};

subtest aggregate_context => sub {
    check_aggregates($SERIAL, qr/YezzeyAggregate/,
        'sum(long_value), stddev(long_value), corr(float8_value, grp), regr_avgx(grp, float8_value)',
        'support functions that need an aggregate context');
};

$primary->run_sql(qq{
    CREATE TABLE actual (k int PRIMARY KEY, v text) USING ao_column;
    CREATE TABLE expected (k int PRIMARY KEY, v text);
    INSERT INTO actual @{[ make_rows_query(1, 5000) ]};
    INSERT INTO expected @{[ make_rows_query(1, 5000) ]}});

# Returns $sql for the table `actual`, after running it on `expected`.
sub apply_to_expected
{
    my ($sql) = @_;

    $primary->run_sql($sql =~ s/\bactual\b/expected/gr);
    return $sql;
}

subtest inplace_update => sub {
    cmp_ok(count_wal_records(qr/Heap .*desc: INPLACE/, apply_to_expected('DELETE FROM actual WHERE k % 7 = 0')),
        '>', 500, 'a bulk DELETE updates its tombstones in place');
    $standby->check_same_rows('actual', 'expected', 'a standby replays the in-place updates');
};

subtest speculative_insert => sub {
    my $upsert = q{INSERT INTO actual VALUES (-1, 'a'), (-2, 'b') ON CONFLICT (k) DO UPDATE SET v = actual.v || 'x'};

    is(count_wal_records(qr/desc: HEAP_CONFIRM/, apply_to_expected($upsert)), 0, 'no confirmation is logged');
    $primary->run_sql('CREATE EXTENSION pageinspect');
    $primary->wait_for_catchup($standby);
    is( $_->run_sql(q{SELECT count(*) FROM heap_page_items(get_raw_page('yezzey.delta', 0))
                      WHERE t_ctid = format('(0,%s)', lp)::tid}),
        2, 'the rows are confirmed on the ' . $_->name) for $primary, $standby;
    $primary->run_sql(apply_to_expected($upsert));
    $primary->check_same_rows('actual', 'expected', 'confirmed rows conflict with later inserts');
};

subtest standby_conflict => sub {
    my $reader = $standby->background_psql('postgres', on_error_stop => 0);

    $primary->wait_for_catchup($standby);
    $reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
    $primary->run_sql(apply_to_expected('DELETE FROM actual WHERE k = 1'));

    my $log_offset = -s $standby->logfile;

    cmp_ok(count_wal_records(qr/REUSE_PAGE/, 'VACUUM actual'), '>=', 1, 'VACUUM logs the record');
    $standby->wait_for_log(qr/terminating connection due to conflict with recovery/, $log_offset);
    like(slurp_file($standby->logfile, $log_offset), qr/recovery conflict on snapshot\n.*\n.*Btree\/REUSE_PAGE/,
        "the record's redo cancels an older snapshot");
    $reader->{run}->kill_kill;
    $standby->check_same_rows('actual', 'expected', "the record's redo changes no row");
};

$primary->run_sql(q{SELECT pg_create_logical_replication_slot('changes', 'test_decoding')});

subtest noop_record => sub {
    cmp_ok(count_wal_records(qr/XLOG .*desc: NOOP/, q{SELECT yezzey_offload_relation('actual')}),
        '>=', 1, 'naming an object logs the record');
    $standby->check_same_rows('actual', 'expected', 'a standby ignores the record');
    is(decode_changes(), '', 'logical decoding ignores the record');
};

subtest decoding_filter => sub {
    cmp_ok(count_wal_records(qr/Heap .*desc: DELETE/,
            apply_to_expected('DELETE FROM actual WHERE k = 2') . q{; SELECT yezzey_compact('actual')}),
        '>=', 1, 'compaction deletes catalog rows');
    is(decode_changes(), 'table public.expected: DELETE: k[integer]:2', 'only the change of the heap table is decoded');
};

$primary->run_sql(q{SELECT pg_drop_replication_slot('changes')});

subtest wal_senders => sub {
    my $list_reasons = 'SELECT DISTINCT reason FROM yezzey_vacuum_garbage(true) WHERE NOT deleted';
    my $sender_pid   = $primary->run_sql('SELECT pid FROM pg_stat_replication');

    $primary->run_sql(make_offloaded_table_sql('dropped'));
    $primary->wait_for_catchup($standby);
    $standby->run_sql('SELECT pg_wal_replay_pause()');
    $standby->poll_query_until('postgres', q{SELECT pg_get_wal_replay_pause_state() = 'paused'});
    $primary->run_sql('DROP TABLE dropped');
    like($primary->run_sql($list_reasons), qr/standby of WAL sender $sender_pid\b/,
        'a standby that lags retains objects');
    $standby->run_sql('SELECT pg_wal_replay_resume()');
    $primary->wait_for_catchup($standby);
    is($primary->run_sql($list_reasons), '', 'the objects are deleted once the standby has replayed the DROP');
};

subtest relkind => sub {
    $primary->run_sql(q{SELECT yezzey.add_catalog_columns('yezzey.stripe', 'NULL::int AS added')});
    is( $primary->run_sql(q{SELECT relkind, pg_get_viewdef(oid) ~ 'added', (SELECT count(added) FROM yezzey.stripe)
                            FROM pg_class WHERE oid = 'yezzey.stripe'::regclass}),
        'm|t|0', 'a catalog gains a column, and stays a materialized view');
    $primary->check_same_rows('actual', 'expected', 'the table keeps its rows after the catalog change');
};

done_testing;
