# Many writers run concurrently with VACUUM and the background worker: no statement fails, and no row is lost.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;

my $minio = Yezzey::Minio->start;
my $node  = create_node('main', store => $minio, conf => q{
    log_statement = none
    max_connections = 60
    autovacuum_naptime = 1s
    yezzey.retry_timeout = 200ms
    yezzey.maintenance_interval = 1s
    yezzey.delta_flush_delay = 1s});
my $directory    = PostgreSQL::Test::Utils::tempdir();
my $script_count = 0;

# Runs pgbench with @scripts, and tests that every transaction succeeds.
sub check_pgbench
{
    my ($name, $client_count, $transaction_count, @scripts) = @_;
    my @files = map { "$directory/" . $script_count++ } @scripts;

    append_to_file($files[$_], $scripts[$_]) for keys @scripts;
    return $node->command_checks_all(
        [ qw(pgbench --no-vacuum --random-seed=1), "-c$client_count", "-t$transaction_count", (map {"-f$_"} @files),
            'postgres' ],
        0, [qr/failed transactions: 0 /], [], $name);
}

# Tests that $condition becomes true for the row of $table in yezzey.tables.
sub wait_for_table_state
{
    my ($condition, $table, $name) = @_;
    return ok($node->poll_query_until('postgres', "SELECT $condition FROM yezzey.tables WHERE relname = '$table'"),
        $name);
}

$node->run_sql(q{CREATE TABLE orders (id bigserial PRIMARY KEY, step int) USING ao_column WITH (offload_policy = remote_always);
                 CREATE TABLE counters (k int PRIMARY KEY, n int) USING ao_row WITH (offload_policy = remote_always)});
check_pgbench('orders are inserted one at a time, and each is updated five times', 40, 10,
    "INSERT INTO orders (step) VALUES (0) RETURNING id \\gset\n"
      . "UPDATE orders SET step = step + 1 WHERE id = :id;\n" x 5
      . "INSERT INTO counters VALUES (:id % 3, 1) ON CONFLICT (k) DO UPDATE SET n = counters.n + 1;\n");
is($node->run_sql('SELECT count(*), min(step), max(step), (SELECT sum(n) FROM counters) FROM orders'), '400|5|5|400',
    'no update is lost');
wait_for_table_state('delta_rows = 0 AND rows = 400 AND objects BETWEEN 1 AND 10', 'orders',
    'the worker flushes the delta rows to a few objects');

$node->run_sql(q{CREATE TABLE t USING ao_column AS SELECT generate_series(1, 1000) AS k;
                 CREATE TABLE growing (k int) USING ao_row; CREATE INDEX ON growing (k); CREATE TABLE loads (k int)});
check_pgbench('rows are replaced and added while their tables are vacuumed and compacted', 4, 40,
    "BEGIN; SELECT pg_advisory_xact_lock(1); DELETE FROM t WHERE k <= 100; INSERT INTO t SELECT generate_series(1, 100); COMMIT;",
    "SELECT 1 / (count(*) = 1000 AND count(DISTINCT k) = 1000)::int FROM t;",
    "VACUUM t; SELECT yezzey_compact('t');",
    "INSERT INTO growing SELECT generate_series(1, 5000); INSERT INTO loads VALUES (1); VACUUM growing;");
is($node->run_sql('SET enable_seqscan = off; SELECT count(*) FROM growing WHERE k > 0'),
    $node->run_sql('SELECT count(*) * 5000 FROM loads'), 'the index has the rows of every load');

$node->run_sql('CREATE TABLE churn (k int) USING ao_column');
my $reader = $node->background_psql('postgres');
$reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM churn');
$node->run_sql('SET yezzey.delta_threshold = 0;'
      . 'INSERT INTO churn SELECT generate_series(1, 100); DELETE FROM churn WHERE k > 50; VACUUM churn;' x 150);
is($reader->query_safe('SELECT count(*) FROM churn'), 0,
    'an old snapshot blocks no writer, and sees none of the new rows');
$reader->quit;
wait_for_table_state('rows = 7500 AND dead_rows < 2500 AND stripes < 10', 'churn',
    'dead rows are reclaimed once the snapshot ends');

$node->run_sql(q{CREATE TABLE indexed (k int PRIMARY KEY) USING ao_column;
                 INSERT INTO indexed SELECT generate_series(1, 5000);
                 DELETE FROM indexed WHERE k > 100});
ok($node->poll_query_until('postgres', q{
       SELECT autovacuum_count > 0 AND reltuples = 100 FROM pg_stat_user_tables s, pg_class c
       WHERE s.relname = 'indexed' AND c.relname = 'indexed_pkey'}), 'autovacuum cleans indexes');

$node->run_sql('CREATE TABLE cached (k int) USING ao_column WITH (offload_policy = cache_writes)');
$minio->stop;
is($node->run_sql('INSERT INTO cached SELECT generate_series(1, 10000); INSERT INTO cached VALUES (0);
                   UPDATE cached SET k = 0 WHERE k = 1; SELECT count(*), sum(k) FROM cached'),
    '10001|50004999', 'cache_writes commits and reads while the store is down');
$minio->start;
wait_for_table_state('local_bytes = 0 AND objects > 0 AND pg_relation_size(reloid) = 8192', 'cached',
    'the rows are uploaded once the store is available');
is($node->run_sql('SELECT count(*), sum(k) FROM cached'), '10001|50004999', 'the upload keeps every row');

# With the store down, more databases have pending background work than there are worker slots.
$node->run_sql('CREATE DATABASE d0');
$node->safe_psql('d0',
    'CREATE EXTENSION yezzey; CREATE TABLE t (k int) USING ao_row WITH (offload_policy = cache_writes)');
$node->run_sql(join '', map { "CREATE DATABASE d$_ TEMPLATE d0;" } 1 .. 7);
$node->alter_system('yezzey.retry_timeout' => '10min');
$minio->stop;
$node->run_sql(join '', map { "\\c d$_\nINSERT INTO t SELECT generate_series(1, 5000);\n" } 0 .. 7);
$node->poll_query_until('postgres', q{SELECT count(*) > 0 FROM pg_stat_activity
                                      WHERE backend_type = 'yezzey maintenance' AND xact_start < now() - interval '1s'})
  or die 'no worker waits for the store';
like($node->run_sql('SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0; SET yezzey.enable_scan = off;
                     EXPLAIN ANALYZE SELECT count(*) FROM growing'),
    qr/Workers Launched: 2/, 'parallel queries still get their workers');

done_testing;
