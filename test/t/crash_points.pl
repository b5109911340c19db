# Kills the server at each fault point. Exactly the committed rows must survive, and no object may leak.
use strict;
use warnings;
use Test::More;
use Yezzey;
use Yezzey::Lifecycle;
use Yezzey::FaultProxy;

my $minio        = Yezzey::Minio->start;
my $fault_proxy  = Yezzey::FaultProxy->start($minio);
my $node         = create_node('main', store => $fault_proxy, conf => "$NO_MAINTENANCE_CONF restart_after_crash = on");
my $offload      = "SELECT yezzey_offload_relation('t')";
my $compact      = "SELECT yezzey_compact('t')";
my $bulk_insert  = 'INSERT INTO % ' . make_rows_query(20001, 25000);
my $small_insert = 'INSERT INTO % ' . make_rows_query(30001, 30100);
my $delete       = 'DELETE FROM % WHERE k <= 8000';

# Each case has a fault point, the statements that commit first, and the statement that reaches the
# fault point. A statement with % also applies to the reference table.
my @cases = (
    [ 'offload-uploaded',   [$small_insert],                                 $offload ],
    [ 'offload-swapped',    [$small_insert],                                 $offload ],
    [ 'upload-begun',       [$offload],                               $bulk_insert ],
    [ 'stripe-written',     [$offload],                               $bulk_insert ],
    [ 'before-commit-sync', [$offload],                               $bulk_insert ],
    [ 'load-copied',        [$offload],                               "SELECT yezzey_load_relation('t')" ],
    [ 'flush-written',      [ $offload, $small_insert ],                     $compact ],
    [ 'fold-written',       [ $offload, 'DELETE FROM % WHERE k < 9' ], $compact ],
    [ 'merge-written',      [ $offload, $bulk_insert, $delete ],             $compact ],
    [ 'retire-deleted',     [ $offload, $bulk_insert, $delete, $compact ],   $compact ],
    [ 'collect-judged',  [ $offload, 'TRUNCATE %', $bulk_insert ], 'SELECT yezzey_vacuum_garbage(true)' ],
    [ 'collect-deleted', [ $offload, 'TRUNCATE %', $bulk_insert ], 'SELECT yezzey_vacuum_garbage(true)' ],
);

for my $case (@cases) {
    my ($point, $setup_statements, $crashing_statement) = @$case;
    my $log_offset = -s $node->logfile;

    $node->run_sql('DROP TABLE IF EXISTS t, reference; CREATE TABLE reference (k int, v text);
                    CREATE TABLE t (k int PRIMARY KEY, v text) USING ao_column;'
          . join '', map { mirror_to_reference($_) } 'INSERT INTO % ' . make_rows_query(1, 10000), @$setup_statements);
    like($node->get_sql_error("SET yezzey.debug_fault = '$point:crash';" . $crashing_statement =~ s/%/t/r),
        qr/connection/, "$point: the server is killed") or next;
    $node->wait_for_log(qr/reinitializing.*ready to accept/s, $log_offset);

    like(collect_garbage($node), qr/\|0$/, "$point: all garbage is deleted");
    check_store_matches_catalog($node, $minio, 'main', "$point: the store has exactly the referenced objects");
    $node->check_same_rows('t', 'reference', "$point: the committed rows survive");
    $node->run_sql(mirror_to_reference($crashing_statement));
    $node->check_same_rows('t', 'reference', "$point: the statement can be repeated");
}

subtest 'a crash between the parts of an upload' => sub {
    my $session = $node->background_psql('postgres');

    $node->alter_system('yezzey.multipart_threshold' => 0, 'yezzey.multipart_chunksize' => '5MB');
    $node->run_sql("CREATE TABLE big USING ao_column WITH (compresstype = none) AS
                    SELECT k, repeat(md5(k::text), 40) AS v FROM generate_series(1, 5000) AS k");
    my $digest = $node->get_digest('big');

    $fault_proxy->inject_error(503, 'SlowDown', match => 'partNumber=2', times => -1);
    $session->query_until(qr/started/, "\\echo started\nSELECT yezzey_offload_relation('big');\n");
    wait_until('the second part is sent', sub { $fault_proxy->get_counter('faults') > 0 });
    $node->stop('immediate');
    $session->{run}->kill_kill;
    $fault_proxy->reset_state;
    $node->start;
    is(scalar $minio->list_uploads, 1, 'an unfinished upload is left');
    like(collect_garbage($node), qr/^[1-9]\d*\|0$/, 'the unfinished upload is collected');
    check_store_matches_catalog($node, $minio, 'main', 'the store has exactly the referenced objects');
    is($node->get_digest('big'), $digest, 'the table is unchanged');
};

# Collection must flush WAL first. Otherwise a crash could undo the drop after its object was deleted.
$node->alter_system(wal_writer_delay => '10s');
$node->run_sql('SET synchronous_commit = off; DROP TABLE t');
like(collect_garbage($node), qr/^[1-9]/, 'an asynchronous drop is collected');
$node->stop('immediate');
$node->start;
is($node->run_sql("SELECT to_regclass('t')"), '', 'the collected drop survives a crash');

done_testing;
