# Cold single-row lookups while 16 connections scan 100 partitions of 50 columns.
use strict;
use warnings;

use List::Util qw(max min);
use Yezzey::Bench;
use Yezzey::Io;

my ($PARTITION_COUNT, $COLUMN_COUNT, $SCAN_COUNT, $LOOKUP_COUNT) = (100, 50, 16, 60);
my $node               = get_bench_node();
my $rows_per_partition = max(5000, scale_count(10_000));
my $row_count          = $PARTITION_COUNT * $rows_per_partition;
my @columns            = map { "c$_" } 2 .. $COLUMN_COUNT;

$node->run_sql(join ";\n",
    'CREATE TABLE wide (id int, ' . join(', ', map { "$_ int" } @columns) . ') PARTITION BY RANGE (id)',
    map({ my ($from, $to) = ($_ * $rows_per_partition, ($_ + 1) * $rows_per_partition);
          "CREATE TABLE wide_$_ PARTITION OF wide FOR VALUES FROM ($from) TO ($to)
           USING ao_column WITH (offload_policy = remote_always);
           INSERT INTO wide_$_ SELECT id, " . join(', ', map { "hashint4(id * 50 + $_)" } 2 .. $COLUMN_COUNT)
          . " FROM generate_series($from, $to - 1) AS id" } 0 .. $PARTITION_COUNT - 1),
    'CREATE TABLE lookup_table USING ao_column WITH (offload_policy = remote_always) AS ' . make_random_rows_query(2 * $LOOKUP_COUNT),
    'CREATE INDEX ON lookup_table (n)', 'ANALYZE wide, lookup_table');

# Returns the 95th percentile of the lookup times. Each lookup reads a block that nothing has fetched before.
sub measure_lookup_p95
{
    my @times = sort { $a <=> $b }
      time_statements([ map { 'SELECT * FROM lookup_table WHERE n = ' . $_ * 2 * 16384 } 1 .. $LOOKUP_COUNT ]);
    return $times[ 0.95 * $#times ];
}

my $scan = 'SELECT ' . join(', ', map { "sum($_)" } @columns) . ' FROM wide';
my $disable_parallelism = 'SET max_parallel_workers_per_gather = 0';

run_without_cache(sub {
    my $idle_ms = record_result('cold lookup, 95th percentile, idle', measure_lookup_p95(), 'ms');

    my @looping_scans = map { start_sql($node, "$disable_parallelism; DO \$\$ BEGIN LOOP EXECUTE '$scan'; END LOOP; END \$\$") } 1 .. $SCAN_COUNT;
    $node->poll_query_until('postgres',
        "SELECT count(*) = $SCAN_COUNT FROM pg_stat_activity WHERE query ~ '^SET.*LOOP'");
    my $busy_ms = record_result("cold lookup, 95th percentile, during $SCAN_COUNT scans", measure_lookup_p95(), 'ms');
    record_result('during scans / idle', $busy_ms / $idle_ms, 'x');
    record_result("the proxy's peak memory",
        `grep VmHWM /proc/${\ get_io_stat($node, 'proxy_pid')}/status` =~ /(\d+)/ && $1 / 1024,
        'MB');
    $node->run_sql("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE query ~ '^SET.*LOOP'");
    $_->() for @looping_scans;

    my $start = $node->run_sql("SELECT now() + '1 s'");
    my @equal_scans = map {
        start_sql($node, "$disable_parallelism; SELECT pg_sleep_until('$start'); $scan;
                          SELECT 1000 * extract(epoch FROM clock_timestamp() - '$start')")
    } 1 .. $SCAN_COUNT;
    my @times = map { $_->() =~ /^([\d.]+)\z/m ? $1 : die 'a scan failed' } @equal_scans;
    record_result("the slowest of $SCAN_COUNT equal scans of $row_count rows", max(@times), 'ms');
    record_result('slowest / fastest', max(@times) / min(@times), 'x');
});
$node->run_sql('DROP TABLE wide, lookup_table');
