# Each backend caches its own visibility horizon, so one session can still see a catalog row that others
# already treat as dead.
use strict;
use warnings;

use Test::More;
use Yezzey;
use Yezzey::Lifecycle;

# An unflushed commit sets no hint bits, so scans do not kill the index entries of the rows that it deleted.
my $node = create_node('main', conf => "${NO_MAINTENANCE_CONF}synchronous_commit = off\nwal_writer_delay = 10s");

$node->run_sql('CREATE TABLE empty (n int)');

# Runs $change, then $fresh_sql with a current horizon, then $stale_sql in a session whose horizon
# precedes $change.
sub run_with_stale_horizon
{
    my ($change, $fresh_sql, $stale_sql) = @_;
    my ($reader, $writer, $stale_session) = map { $node->background_psql('postgres') } 1 .. 3;

    $reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
    $node->run_sql($change);

    # A backend recomputes its horizon only when the oldest running transaction changes.
    $writer->query_safe('BEGIN; SELECT txid_current()');
    $node->run_sql('SELECT txid_current()');
    $stale_session->query_safe('VACUUM empty');
    $reader->query_safe('COMMIT');
    $node->run_sql($fresh_sql);
    $stale_session->query_safe($stale_sql);
    $_->quit for $reader, $writer, $stale_session;
    return;
}

for my $case ([ 'a new chunk', 'INSERT INTO t ' . make_rows_query(50001, 55000), 55000 ], [ 'VACUUM', 'VACUUM t', 50000 ]) {
    my ($name, $statement, $row_count) = @$case;

    $node->run_sql('CREATE TABLE t (k int, v text) USING ao_column');
    $node->run_sql('INSERT INTO t ' . make_rows_query(1, 5000)) for 1 .. 3;
    $node->run_sql("DELETE FROM t; SELECT yezzey_compact('t')");
    run_with_stale_horizon("SELECT yezzey_compact('t')", 'INSERT INTO t ' . make_rows_query(1, 50000), $statement);
    $node->check_same_rows('t', make_rows_query(1, $row_count),
        "$name preserves a large chunk that reuses the pages of released chunks");
    $node->run_sql('DROP TABLE t');
}

my $toast = $node->run_sql("SELECT reltoastrelid::regclass FROM pg_class WHERE oid = 'yezzey.stripe'::regclass");

$node->run_sql(
    "CREATE TABLE t USING ao_column AS SELECT generate_series(1, 200000) AS k;
     DELETE FROM t WHERE hashint4(k) % 40 = 0; SELECT yezzey_compact('t'); DELETE FROM t WHERE k = 77");
run_with_stale_horizon("SELECT yezzey_compact('t')", "VACUUM $toast", 'CREATE INDEX ON t USING brin (k)');
is( $node->run_sql('SET enable_seqscan = off; SET yezzey.enable_scan = off; SELECT count(*) FROM t WHERE k > 0'),
    $node->run_sql('SELECT count(*) FROM generate_series(1, 200000) AS k WHERE hashint4(k) % 40 <> 0 AND k <> 77'),
    'a BRIN build skips a stripe version whose bitmap has been vacuumed');

done_testing;
