# Single-row writes and lookups compared with heap, on an offloaded table of 20 columns.
use strict;
use warnings;

use Yezzey::Bench;
use Yezzey::Taxi;

my $node      = get_bench_node();
my $row_count = scale_count(1_000_000);
my $seconds   = is_long_run() ? 60 : 4;
my $values    = "1, '2020-01-01', '2020-01-01 10:00', '2020-01-01 10:20', 1, 2.5, 1, 'N', 7, 9, 1, 12, 0, 0.5, 2, 0, 0.3, 14.8, 2.5";
my %storage   = (heap => 'USING heap', offloaded => 'USING ao_column WITH (offload_policy = remote_always)');

my $source = load_taxi_schema('local');
for my $table (sort keys %storage) {
    $node->run_sql(qq{
        CREATE TABLE $table (id bigserial, LIKE trip) $storage{$table};
        ALTER TABLE $table DROP airport_fee;
        INSERT INTO $table SELECT nextval('${table}_id_seq'), ${\ $node->run_sql(
            "SELECT string_agg(attname, ', ' ORDER BY attnum) FROM pg_attribute
             WHERE attrelid = 'trip'::regclass AND attnum BETWEEN 1 AND 19")} FROM $source.orders LIMIT $row_count;
        ALTER TABLE $table ADD PRIMARY KEY (id);
        VACUUM ANALYZE $table});
}

my $lookup = "\\set id random(1, $row_count)\nSELECT * FROM TABLE WHERE id = :id";
my $lookup_ms = sub { 1000 / run_pgbench($lookup =~ s/TABLE/$_[0]/r, seconds => 2) };
record_result('lookup by primary key, heap', $lookup_ms->('heap'), 'ms');
record_result('lookup by primary key, warm', $lookup_ms->('offloaded'), 'ms');

# Each key is in a different block, which the session has not read.
my @scattered_lookups = map { 'SELECT * FROM offloaded WHERE id = ' . int($row_count * $_ / 20) } 1 .. 19;
record_result('lookup by primary key, cold (a round trip is 30 ms)',
    run_without_cache(sub { compute_median(time_statements(\@scattered_lookups)) }),
    'ms');

my $insert = "INSERT INTO TABLE VALUES (DEFAULT, $values)";
my $upsert = "\\set id random(1, $row_count)\nINSERT INTO TABLE VALUES (:id, $values)
              ON CONFLICT (id) DO UPDATE SET total_amount = TABLE.total_amount + 1";

for ([ inserts => $insert, 64 ], [ upserts => $upsert, 64 ], [ inserts => $insert, 500 ]) {
    my ($kind, $script, $client_count) = @$_;
    my $name                 = "single-row $kind from $client_count clients";
    my $duration_seconds     = $seconds + int($client_count / 50);    # pgbench's clock runs while it connects
    my $initial_object_count = get_bench_minio()->list_keys;
    my %rate                 = map {
        $_ => record_result("$name, $_", run_pgbench($script =~ s/TABLE/$_/gr, clients => $client_count, seconds => $duration_seconds), '/s')
    } qw(heap offloaded);

    record_result("$name, offloaded / heap", $rate{offloaded} / $rate{heap}, 'x');
    record_result("objects created in $duration_seconds s", get_bench_minio()->list_keys - $initial_object_count, '');
}
$node->run_sql('DROP TABLE heap, offloaded');
