# Query times on a cached offloaded table, compared with a local one.
use strict;
use warnings;

use Yezzey::Bench;
use Yezzey::Taxi;

my $ROUND_COUNT = 7;

load_taxi_schema('remote');
get_bench_node()->run_sql("SELECT yezzey_prewarm('remote.orders')");

my (@ratios, $query_number);
for my $query (get_taxi_queries()) {
    my $name = 'Q' . ++$query_number;

    # Alternate the tables, so that changes in machine load affect both equally. The first round is a warm-up.
    my (undef, undef, @times) =
      time_statements([ map { [ "SET search_path = $_, public", $query ] } (qw(local remote)) x ($ROUND_COUNT + 1) ]);
    my ($local_ms, $cached_ms) = map { my $side = $_; compute_median(@times[ map { 2 * $_ + $side } 0 .. $ROUND_COUNT - 1 ]) } 0, 1;

    record_result("$name local", $local_ms, 'ms');
    push @ratios, record_result("$name cached / local", $cached_ms / $local_ms, 'x');
}
record_result('geometric mean, cached / local', compute_geometric_mean(@ratios), 'x');
