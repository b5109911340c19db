# Several connections run random DML, DDL, savepoints, offloads, loads and compactions against
# append-optimized tables and their heap reference tables (test/programs/differential_client.c).
# Each round ends in a crash.
#
# YEZZEY_SECONDS sets the duration, and YEZZEY_SEED seeds the choice of statements.
use strict;
use warnings;

use IPC::Run;
use List::Util qw(max);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep time);
use Yezzey;

my $duration_seconds = $ENV{YEZZEY_SECONDS} // 10;
my $seed             = $ENV{YEZZEY_SEED}    // 1;
my $client_count     = 4;
my @tables           = qw(by_column by_row partitioned unlogged keyless);

my $node = create_node('main', conf => qq{
    log_statement = none
    log_min_error_statement = log
    log_error_verbosity = terse
    max_prepared_transactions = $client_count
    deadlock_timeout = 20ms
    statement_timeout = 120s
    jit = off
    max_parallel_workers_per_gather = 0
    parallel_setup_cost = 0
    parallel_tuple_cost = 0
    min_parallel_table_scan_size = 0
    autovacuum_naptime = 1s
    yezzey.maintenance_interval = 1s
    yezzey.delta_flush_delay = 0
    yezzey.gc_retention = 0});

$node->run_sql(q{
    SET allow_in_place_tablespaces = on;
    CREATE TABLESPACE other_tablespace LOCATION '';
    CREATE UNLOGGED TABLE unlogged (k int PRIMARY KEY, n int, v text) USING ao_column;
    CREATE TABLE by_column (k int PRIMARY KEY, n int, v text) USING ao_column;
    CREATE TABLE by_row (k int PRIMARY KEY, n int, v text) USING ao_row;
    CREATE TABLE keyless (k int, n int, v text) USING ao_column WITH (bloom_columns = k);
    CREATE TABLE partitioned (k int PRIMARY KEY, n int, v text) PARTITION BY RANGE (k);
    CREATE TABLE partitioned_low PARTITION OF partitioned FOR VALUES FROM (MINVALUE) TO (0) USING ao_row;
    CREATE TABLE partitioned_high PARTITION OF partitioned DEFAULT USING ao_column;

    CREATE UNLOGGED TABLE unlogged_reference (LIKE unlogged INCLUDING INDEXES);
    CREATE TABLE by_column_reference (LIKE by_column INCLUDING INDEXES);
    CREATE TABLE by_row_reference (LIKE by_row INCLUDING INDEXES);
    CREATE TABLE keyless_reference (LIKE keyless);
    CREATE TABLE partitioned_reference (LIKE partitioned INCLUDING INDEXES) PARTITION BY RANGE (k);
    CREATE TABLE partitioned_reference_low PARTITION OF partitioned_reference FOR VALUES FROM (MINVALUE) TO (0);
    CREATE TABLE partitioned_reference_high PARTITION OF partitioned_reference DEFAULT});

my %counts;

sub start_client
{
    my ($client_seed, $first_target) = @_;
    local %ENV = $node->_get_env;
    my %client;

    $client{process} =
      IPC::Run::start([ 'differential_client', $client_seed, $first_target ], \undef, \$client{counts}, \$client{errors});
    return \%client;
}

# Runs the clients of $round until the server is killed. Returns their error output.
sub run_until_crash
{
    my ($round) = @_;
    my @clients =
      map { start_client(($seed * 10_000 + $round) * 10 + $_, $round % 2 ? 'ao' : 'heap') } 1 .. $client_count;

    sleep 1 + rand max(2, $duration_seconds / 150);
    $node->stop('immediate');
    for my $client (@clients) {
        $client->{errors} ||= 'a client failed' unless $client->{process}->finish;
        $counts{$1} += $2 while $client->{counts} =~ /^(\w+)=(\d+)$/gm;
    }
    $counts{crashes}++;
    return join '', map { $_->{errors} } @clients;
}

# PostgreSQL's first recovery fails, with heap tables too, if the crash has lost the abort record of
# a transaction that gave an unlogged table a file. The second succeeds.
sub recover_after_crash
{
    my $log_offset = -s $node->logfile;

    return if $node->start(fail_ok => 1);
    slurp_file($node->logfile, $log_offset) =~ /FATAL:  could not create file "base\S+": File exists/
      or BAIL_OUT('recovery failed');
    $node->start;
    return;
}

# Resolves the prepared transactions and drops the indexes that the interrupted clients left.
sub clean_up_after_clients
{
    $node->run_sql(q{
        SELECT format('%s PREPARED %L', CASE gid::bigint % 2 WHEN 0 THEN 'COMMIT' ELSE 'ROLLBACK' END, gid)
        FROM pg_prepared_xacts \gexec
        SELECT format('DROP INDEX %I', indexname) FROM pg_indexes WHERE indexname LIKE 'extra%' \gexec});
    return;
}

# Returns the rows that differ between each table and its reference, by sequential and index scans.
sub find_differences
{
    my $comparison_sql = join '', map {
        "(TABLE $_ EXCEPT ALL TABLE ${_}_reference) UNION ALL (TABLE ${_}_reference EXCEPT ALL TABLE $_) LIMIT 5;
         SELECT '$_' FROM $_ WHERE k > -100000 HAVING count(*) <> (SELECT count(*) FROM ${_}_reference);"
    } @tables;

    return $node->run_sql("$comparison_sql SET enable_seqscan = off; $comparison_sql");
}

srand $seed;
my $deadline = time + $duration_seconds;
for (my $round = 1; $round <= 2 || time < $deadline; $round++) {
    is(run_until_crash($round), '', "round $round: every statement has the same result as on heap");
    $node->append_conf('postgresql.conf', 'wal_level = ' . ($round % 3 ? 'replica' : 'minimal'));
    recover_after_crash();
    clean_up_after_clients();
    is(find_differences(), '', "round $round: the tables equal their reference tables after the crash") or last;
}

is($node->run_sql(join '', map { "SELECT * FROM yezzey_verify('$_');" } @tables), '',
    'yezzey_verify finds no corruption');
is(join("\n", slurp_file($node->logfile) =~ /^(.*(?:terminated by signal|PANIC|TRAP|WARNING).*)$/gm),
    '', 'no process crashed unexpectedly or logged a warning');
ok($counts{commits} && $counts{changes} && $counts{reads}, 'the clients committed, changed and read rows');
diag("seed $seed: " . join ', ', map { "$counts{$_} $_" } sort keys %counts);

done_testing;
