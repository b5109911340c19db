# Load time, stored size, offload throughput, and the cost of the high-latency link for row-by-row queries.
use strict;
use warnings;

use Yezzey::Bench;
use Yezzey::Taxi;

my $node         = get_bench_node();
my $BYTES_PER_MB = 1e6;

record_result("COPY into $_", get_taxi_load_ms($_), 'ms') for qw(heap local);
record_result('COPY, ao_column / heap', get_taxi_load_ms('local') / get_taxi_load_ms('heap'), 'x');

load_taxi_schema('remote');
my $bytes = $node->run_sql("SELECT sum(external_bytes) FROM yezzey_offload_relation_status('remote.orders')");
record_result('heap size',
    $node->run_sql("SELECT sum(pg_table_size(relid)) FROM pg_partition_tree('heap.orders')") / $BYTES_PER_MB, 'MB');
record_result('stored size', $bytes / $BYTES_PER_MB, 'MB');

run_without_cache(sub {
    for my $operation (qw(load offload)) {
        my $ms = time_sql("SELECT yezzey_${operation}_relation('remote.orders')", runs => 1);
        record_result("$operation over the high-latency link", $bytes / $BYTES_PER_MB / ($ms / 1000), 'MB/s');
    }

    my (@heap_ms, @cold_ms);
    for my $query (get_taxi_queries()) {
        my $name = 'Q' . (@heap_ms + 1);
        my %ms = map {
            $_ => time_sql($query, schema => $_, setup => 'SET yezzey.enable_vector = off', warmup => 0,
                runs => $_ eq 'heap' && !is_long_run() ? 1 : 3)
        } qw(heap local remote);

        push @heap_ms, record_result("$name heap", $ms{heap}, 'ms');
        record_result("$name local, row by row", $ms{local}, 'ms');
        push @cold_ms, record_result("$name cold, row by row", $ms{remote}, 'ms');
    }
    record_result('geometric mean, cold row by row / warm heap',
        compute_geometric_mean(@cold_ms) / compute_geometric_mean(@heap_ms), 'x');
});
