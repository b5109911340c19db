# Analytic queries beyond the taxi workload, compared with heap tables.
use strict;
use warnings;

use List::Util qw(min pairs);
use PostgreSQL::Test::Utils;
use Yezzey::Bench;

my $node       = get_bench_node();
my %row_counts = (sales => scale_count(10_000_000), events => scale_count(4_000_000));
my @queries    = pairs slurp_file('test/bench/analytics/queries.sql') =~ /^-- (.+)\n(.+);$/mg;
my %times;

$node->run_sql(
    join ";\n", map({ "CREATE SCHEMA $_" } qw(dimensions by_heap by_column)), 'SET search_path = dimensions',
    slurp_file('test/bench/analytics/tables.sql'),
    map {
        (   "CREATE TABLE by_heap.$_ AS SELECT * FROM make_$_($row_counts{$_})",
            "CREATE TABLE by_column.$_ USING ao_column AS TABLE by_heap.$_",
            "VACUUM (ANALYZE) by_heap.$_, by_column.$_")
    } sort keys %row_counts);
$node->run_sql('CHECKPOINT');

for (@queries) {
    my ($name, $query) = @$_;
    my ($expected, $actual) =
      map { join "\n", sort split /\n/, $node->run_sql("SET search_path = $_, dimensions; $query") } qw(by_heap by_column);

    die "\"$name\" returned rows that differ from heap" if $actual ne $expected;
    $times{heap}{$name}      = time_sql($query, schema => 'by_heap, dimensions', warmup => 0);
    $times{ao_column}{$name} = time_sql($query, schema => 'by_column, dimensions');
}

my @names    = map { $_->key } @queries;
my @speedups = map { $times{heap}{$_} / $times{ao_column}{$_} } @names;

record_times('analytics', \@names, [qw(heap ao_column)], \%times);
record_result('heap / ao_column, geometric mean', compute_geometric_mean(@speedups), 'x');
record_result('heap / ao_column, worst query',    min(@speedups),            'x');
$node->run_sql('DROP SCHEMA by_heap, by_column, dimensions CASCADE');
