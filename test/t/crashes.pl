# An error or a crash at each step of writing, moving and compacting leaves the table unchanged.
use strict;
use warnings;

use IPC::Run;
use Test::More;
use Yezzey;

my $node = create_node('main',
    conf => "yezzey.maintenance_interval = 0\nautovacuum = off\nmax_prepared_transactions = 1");
my $select_rows = 'SELECT g, md5(g::text) FROM generate_series';
my $bulk_insert = "INSERT INTO t $select_rows(100001, 110000) g";
my $state_query = q{SELECT policy, objects, stripes, delta_rows, dead_rows FROM yezzey.tables WHERE relname = 't';
                    SELECT count(*), sum(hashtext(t::text)) FROM t;
                    SET enable_seqscan = off; SELECT count(*), sum(hashtext(v)) FROM t WHERE k > 0};

sub crash_and_recover
{
    $node->stop('immediate', fail_ok => 1);
    return $node->start;
}

# Interrupts $sql at the fault point $point with an error and then a crash, and tests that t is unchanged.
sub check_interruption
{
    my ($point, $sql) = @_;
    my $expected_state = $node->run_sql($state_query);

    like($node->get_sql_error("SET yezzey.debug_fault = '$point:error'; $sql"), qr/\Q$point/, "$point is reached");
    $node->psql('postgres', "SET yezzey.debug_fault = '$point:crash'; $sql");
    wait_until('the server is down', sub { !-e $node->data_dir . '/postmaster.pid' });
    crash_and_recover();
    return is($node->run_sql($state_query), $expected_state, "$point: nothing has changed");
}

$node->run_sql("CREATE TABLE t (k int PRIMARY KEY, v text) USING ao_column; CREATE TABLE reference (LIKE t)");
$node->run_sql("INSERT INTO $_ $select_rows(1, 6000) g; INSERT INTO $_ $select_rows(6001, 12000) g; INSERT INTO $_ $select_rows(12001, 12100) g;
                DELETE FROM $_ WHERE k % 3 = 0") for qw(t reference);

check_interruption('stripe-written', $bulk_insert);
check_interruption($_, q{SELECT yezzey_compact('t')}) for qw(fold-written flush-written merge-written);
check_interruption($_, q{SELECT yezzey_offload_relation('t')}) for qw(offload-uploaded offload-swapped);
$node->psql('postgres', "BEGIN; SELECT yezzey_offload_relation('t'); $bulk_insert; SELECT pg_switch_wal()");
crash_and_recover();
$node->run_sql("INSERT INTO $_ $select_rows(20001, 30000) g") for qw(t reference);
is($node->run_sql('SET enable_seqscan = off; SELECT count(*) FROM t WHERE k > 100000'),
    0, 'row numbers that an uncommitted offload issued are not issued again');
$node->run_sql(q{SELECT yezzey_offload_relation('t')});
check_interruption('before-commit-sync', $bulk_insert);
check_interruption('load-copied', q{SELECT yezzey_load_relation('t')});
$node->run_sql(q{SELECT yezzey_compact('t'); VACUUM t});
$node->check_same_rows('t', 'reference', 'the operations succeed when they are repeated');

$node->run_sql(qq{
    CREATE UNLOGGED TABLE unlogged (k int PRIMARY KEY, v text) USING ao_row;
    INSERT INTO unlogged $select_rows(1, 5000) g;
    SELECT yezzey_offload_relation('unlogged');
    INSERT INTO unlogged VALUES (0);
    BEGIN;
    $bulk_insert; ${\ ($bulk_insert =~ s/ t / reference /r)};
    UPDATE t SET v = 'prepared' WHERE k = 1; UPDATE reference SET v = 'prepared' WHERE k = 1;
    SELECT FROM t WHERE k = 2 FOR SHARE;
    PREPARE TRANSACTION 'p'});
crash_and_recover();
is($node->run_sql('SELECT k FROM t WHERE k < 5 FOR UPDATE SKIP LOCKED'), 4,
    'a prepared transaction keeps its row locks');
$node->run_sql(q{COMMIT PREPARED 'p'});
$node->check_same_rows('t', 'reference', 'a prepared transaction keeps its rows across a crash');
is($node->run_sql('SELECT count(*) FROM unlogged; INSERT INTO unlogged VALUES (0), (1); SELECT count(*) FROM unlogged'),
    "0\n2", 'an unlogged table is empty after a crash, and usable');

# Single-user mode is the last resort against wraparound, and has no background processes.
$node->run_sql('ALTER TABLE t ALTER k TYPE bigint');
my $xid = $node->run_sql('SELECT pg_current_xact_id()');
$node->stop;
{
    local %ENV = $node->_get_env;
    ok(IPC::Run::run([ qw(postgres --single -c exit_on_error=on -D), $node->data_dir, 'postgres' ],
            \"VACUUM FREEZE t\n", '>&', \my $output), 'VACUUM of an offloaded table runs in single-user mode');
}
$node->start;
is($node->run_sql("SELECT relfrozenxid = 0 OR age(relfrozenxid) < age('$xid'::xid) FROM pg_class WHERE relname = 't'"),
    't', 'single-user VACUUM advances relfrozenxid');

done_testing;
