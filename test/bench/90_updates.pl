# Deleting and updating a tenth of the trips, and scans afterwards. This changes the shared tables,
# so it runs last.
use strict;
use warnings;

use Yezzey::Bench;
use Yezzey::Taxi;

my $node = get_bench_node();
my @tables = map { load_taxi_schema($_) } qw(heap remote);
my $scan_ms = sub {
    compute_geometric_mean(map { time_sql($_, schema => 'remote') } (get_taxi_queries())[ 1 .. 6 ]);
};

$node->run_sql("SELECT yezzey_prewarm('remote.orders')");
my $baseline_ms = record_result('Q2 to Q7 before, geometric mean', $scan_ms->(), 'ms');

# The seconds of the pickup time select a tenth of every block.
my $decile = "date_part('second', tpep_pickup_dttm)::int % 10";
for ([ DELETE => "DELETE FROM orders WHERE $decile = 0" ],
    [ UPDATE => "UPDATE orders SET tip_amount = tip_amount + 1 WHERE $decile = 1" ])
{
    my ($name, $sql) = @$_;
    my %ms = map { $_ => record_result("$name of a tenth, $_", time_sql($sql, schema => $_, runs => 1), 'ms') } @tables;

    record_result("$name, offloaded / heap", $ms{remote} / $ms{heap}, 'x');
    record_result("scans right after the $name / before", $scan_ms->() / $baseline_ms, 'x');

    $node->poll_query_until('postgres',
        'SELECT NOT EXISTS (TABLE yezzey.row_mark)') or die 'the tombstones were not applied';
    record_result("scans once the ${name}'s tombstones are applied / before", $scan_ms->() / $baseline_ms, 'x');
}
