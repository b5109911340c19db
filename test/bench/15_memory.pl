# The peak private memory of a backend during loads and scans. LONG=1 repeats the measurement with ten
# times the rows.
use strict;
use warnings;

use List::Util 'max';
use PostgreSQL::Test::Utils;
use Time::HiRes 'sleep';
use Yezzey::Bench;
use Yezzey::Taxi;

my $node = get_bench_node();

# Runs $sql, and returns the backend's peak RssAnon in MB. It samples, because VmHWM includes shared buffers.
sub measure_peak_mb
{
    my ($sql) = @_;
    my $script = "SET max_parallel_workers_per_gather = 0; SELECT pg_backend_pid();\n\\o /dev/null\n$sql;\n\\q\n";
    my ($output, $peak) = ('', 0);
    my $psql = IPC::Run::start([ qw(psql -XAtq -v ON_ERROR_STOP=1), $node->connstr('postgres') ], \$script, \$output);

    $psql->pump until $output =~ /\n/;
    my ($pid) = $output =~ /(\d+)/;
    while (my ($kilobytes) = (eval { slurp_file("/proc/$pid/status") } // '') =~ /RssAnon:\s*(\d+)/) {
        $peak = max($peak, $kilobytes);
        $psql->pump_nb;
        sleep 0.005;
    }
    $psql->finish or die "failed: $sql";
    return $peak / 1024;
}

load_taxi_schema('local');
for my $multiplier (1, is_long_run() ? 10 : ()) {
    my $row_count = $multiplier * get_trip_count();

    $node->run_sql(make_orders_ddl('memory', 'USING ao_column WITH (offload_policy = remote_always)'));
    run_without_cache(sub {
        my $source = join ' UNION ALL ', ('TABLE local.orders') x $multiplier;
        record_result("loading $row_count rows", measure_peak_mb("INSERT INTO memory.orders $source"), 'MB');
        record_result("scanning every column of $row_count rows",
            measure_peak_mb('EXPLAIN (ANALYZE, TIMING off) TABLE memory.orders'), 'MB');
    });
    $node->run_sql('DROP SCHEMA memory CASCADE');
}

my ($partition_count, $row_count) = (1000, scale_count(500_000));
$node->run_sql('CREATE TABLE scattered (part int, ' . join(', ', map { "c$_ int8" } 2 .. 200) . ') PARTITION BY LIST (part);'
      . join '', map { "CREATE TABLE scattered_$_ PARTITION OF scattered FOR VALUES IN ($_) USING ao_column;" } 0 .. $partition_count - 1);
my $peak;
my $ms = measure_ms(sub {
    $peak = measure_peak_mb("INSERT INTO scattered SELECT n % $partition_count, "
          . join(', ', map { "n % $_" } 2 .. 200) . " FROM generate_series(1, $row_count) AS n");
});
record_result("loading $row_count rows into $partition_count partitions of 200 columns", $ms, 'ms');
record_result('peak memory of the partitioned load, catalog caches included', $peak, 'MB');
$node->run_sql('DROP TABLE scattered');
