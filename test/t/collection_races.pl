# Runs random writers, snapshots, clones and maintenance with frequent garbage collection, followed by
# a crash. Each table has a heap reference table that is modified in the same transaction.
use strict;
use warnings;
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;
use Yezzey::Lifecycle;

my $duration_seconds = $ENV{YEZZEY_RACE_SECONDS} // 4;
my $minio            = Yezzey::Minio->start;
my $node             = create_node('main', store => $minio, conf => "$NO_MAINTENANCE_CONF" . <<'END');
yezzey.maintenance_interval = 50ms
yezzey.retry_timeout = 30s
max_prepared_transactions = 8
log_statement = none
END

$node->run_sql(<<'END');
CREATE TABLE t (client int, k int, v text) USING ao_column WITH (offload_policy = remote_always);
CREATE TABLE reference (LIKE t) USING heap;
CREATE PROCEDURE execute_on_both_tables(statement text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE replace(statement, '@', 't');
    EXECUTE replace(statement, '@', 'reference');
END $$;
CREATE PROCEDURE assert_equal_tables(actual_table text, expected_table text) LANGUAGE plpgsql AS $$
DECLARE
    digest text := 'SELECT (count(*), sum(hashtext(r::text)))::text FROM %I AS r';
    actual text;
    expected text;
BEGIN
    IF to_regclass(expected_table) IS NULL THEN RETURN; END IF;
    EXECUTE format(digest, actual_table) INTO actual;
    EXECUTE format(digest, expected_table) INTO expected;
    ASSERT actual = expected, format('%s has %s, not %s', actual_table, actual, expected);
END $$;
END

my $bulk_insert = q{CALL execute_on_both_tables('INSERT INTO @ SELECT :client_id, k, k * :n FROM generate_series(1, 4500) AS k');};
my $partial_delete = q{CALL execute_on_both_tables('DELETE FROM @ WHERE client = :client_id AND k > :n');};
my $take_snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ;\nSELECT 1;\n\\sleep :n us\n";
my %scripts = (
    replace  => "BEGIN;\n$partial_delete\n$bulk_insert\nCOMMIT;",
    abort    => "BEGIN;\n$bulk_insert\nROLLBACK;",
    prepare  => "BEGIN;\n$partial_delete\n$bulk_insert\nPREPARE TRANSACTION 'p:client_id';\n\\sleep 30 ms\nCOMMIT PREPARED 'p:client_id';",
    update   => q{CALL execute_on_both_tables('UPDATE @ SET v = :n WHERE client = :client_id AND k = :n');},
    read     => "$take_snapshot\\sleep 200 ms\nCALL assert_equal_tables('t', 'reference');\nCOMMIT;",
    load     => "SELECT yezzey_load_relation('t');\nSELECT yezzey_define_offload_policy('t', 'cache_writes');",
    offload  => "SELECT yezzey_offload_relation('t');",
    compact  => "SELECT yezzey_compact('t');",
    collect  => 'SELECT count(*) FROM yezzey_vacuum_garbage(true);',
    clone    => $take_snapshot . <<'END');
CALL assert_equal_tables('clone_:client_id', 'reference_:client_id');
DROP TABLE IF EXISTS clone_:client_id, reference_:client_id;
SELECT yezzey_clone_relation('t', 'clone_:client_id');
CREATE TABLE reference_:client_id AS TABLE reference;
COMMIT;
END

my $directory = PostgreSQL::Test::Utils::tempdir();
append_to_file("$directory/$_", "\\set n random(1, 500)\n$scripts{$_}\n") for keys %scripts;

sub start_workload
{
    my ($duration, $output) = @_;
    return IPC::Run::start([ qw(pgbench --no-vacuum --client=4 --random-seed=1), "--time=$duration",
            (map { "--file=$directory/$_" } sort keys %scripts), $node->connstr('postgres') ],
        '>&', $output);
}

# Finishes prepared transactions and collects all garbage, then tests the store and every table.
sub check_invariants
{
    my ($phase) = @_;

    $node->run_sql("COMMIT PREPARED '$_'") for split /\n/, $node->run_sql('SELECT gid FROM pg_prepared_xacts');
    $node->alter_system('yezzey.maintenance_interval' => 0);
    wait_until('no garbage is left', sub {
        $node->run_sql("SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'yezzey maintenance'") == 0
          && collect_garbage($node) eq '0|0' });
    check_store_matches_catalog($node, $minio, 'main', "$phase, the store has exactly the referenced objects");
    is($node->get_sql_error(join '', "CALL assert_equal_tables('t', 'reference');", map { "CALL assert_equal_tables('clone_$_', 'reference_$_');" } 0 .. 3),
        '', "$phase, every table equals its reference table");
    $node->alter_system('yezzey.maintenance_interval' => 50);
    return;
}

ok(start_workload($duration_seconds, \my $report)->finish, 'no statement fails, and no snapshot sees a difference');
note $report;
check_invariants('after the workload');

my $last_xid = $node->run_sql('SELECT pg_current_xact_id()');
my $workload = start_workload(600, \$report);
$node->poll_query_until('postgres',
    "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint > $last_xid + 30") or die 'the workload stalled';
$node->stop('immediate');
$workload->finish;
$node->start;
check_invariants('after a crash');

done_testing;
