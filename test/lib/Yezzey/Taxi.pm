# The taxi workload on the benchmarks' shared server. Files and tables are created on first use.
package Yezzey::Taxi;

use strict;
use warnings;

use Exporter 'import';
use File::Spec;
use PostgreSQL::Test::Utils;
use Yezzey::Bench;

our @EXPORT = qw(load_taxi_schema get_trip_count generate_taxi_csv get_taxi_queries get_taxi_load_ms make_orders_ddl);

my ($csv_path, %load_ms);

sub get_trip_count { return scale_count(20_000_000) }

# Returns Q1 to Q7, which read the tables "orders" and "zones".
sub get_taxi_queries { return split /;\n/, slurp_file('test/bench/taxi/queries.sql') }

# Generates the trips as CSV without a header, and returns the path. Also creates public.zones, the
# function public.generate_trips, and public.trip, an empty table with the columns of a trip.
sub generate_taxi_csv
{
    return $csv_path if $csv_path;
    my $path = File::Spec->rel2abs(PostgreSQL::Test::Utils::tempdir() . '/trips.csv');

    get_bench_node()->run_sql(slurp_file('test/bench/taxi/generator.sql') . qq{
        CREATE TABLE trip AS SELECT * FROM generate_trips(1) WITH NO DATA;
        COPY (SELECT * FROM generate_trips(${\ get_trip_count()})) TO '$path' (FORMAT csv)});
    return $csv_path = $path;
}

# Returns SQL that creates $schema with an empty table "orders", partitioned by year. $storage is
# the partitions' USING and WITH clauses.
sub make_orders_ddl
{
    my ($schema, $storage) = @_;

    return join ";\n", "CREATE SCHEMA $schema",
      "CREATE TABLE $schema.orders (LIKE trip) PARTITION BY RANGE (pickup_date)",
      map({ "CREATE TABLE $schema.orders_$_ PARTITION OF $schema.orders
             FOR VALUES FROM ('$_-01-01') TO ('${\ ($_ + 1)}-01-01') $storage" } 2013 .. 2022), '';
}

# Loads all trips into the table "orders" of the schema $kind, and returns $kind. It is 'heap',
# 'local' (ao_column), or 'remote' (ao_column, offloaded over the high-latency link).
sub load_taxi_schema
{
    my ($kind) = @_;
    return $kind if $load_ms{$kind};
    my $node = get_bench_node();
    my $load_sql = $kind eq 'remote'
      ? 'INSERT INTO remote.orders SELECT * FROM ' . load_taxi_schema('local') . '.orders'
      : "COPY $kind.orders FROM '${\ generate_taxi_csv()}' (FORMAT csv)";

    $node->run_sql(make_orders_ddl($kind, $kind eq 'heap' ? 'USING heap' : 'USING ao_column'));
    $load_ms{$kind} = time_sql($load_sql, runs => 1);
    $node->run_sql("VACUUM (ANALYZE) $kind.orders");
    $node->run_sql("SELECT yezzey_offload_relation('remote.orders')") if $kind eq 'remote';
    $node->run_sql('CHECKPOINT');
    return $kind;
}

# Returns the milliseconds that COPY took to load the schema named by the argument, 'heap' or 'local'.
sub get_taxi_load_ms { return $load_ms{ load_taxi_schema($_[0]) } }

1;
