# A postgres_fdw coordinator over two servers that share a bucket, as in docs/scale-out.md.
use strict;
use warnings;

use Test::More;
use Yezzey;
use Yezzey::DocExamples;

my $minio       = Yezzey::Minio->start;
my $coordinator = create_node('coordinator');
my @shards      = map {
    create_node("shard$_", store => $minio, conf => "yezzey.segment_index = $_\nyezzey.gc_retention = 0")
} 0, 1;
my ($shard_sql, $coordinator_sql, $status_query) = get_sql_blocks('docs/scale-out.md', 'Sharding with postgres_fdw');

for my $index (0, 1) {
    my $address = sprintf "host '%s', port '%d', dbname 'postgres'", $shards[$index]->host, $shards[$index]->port;

    $shards[$index]->run_sql($shard_sql);
    $coordinator_sql =~ s/host 'shard$index', dbname 'app'/$address/ or die 'the documented example has changed';
}
$coordinator->run_sql($coordinator_sql);
$coordinator->run_sql(q{
    CREATE TABLE expected AS
    SELECT n::int8 % 5000 AS customer, date '2024-01-01' + n % 30 AS day, (n % 1000 / 4.0)::numeric(12, 2) AS amount
    FROM generate_series(1, 40000) AS n;
    INSERT INTO sales TABLE expected;
    ANALYZE sales});
$_->run_sql("SELECT yezzey_compact('sales'); ANALYZE sales") for @shards;
$coordinator->check_same_rows('sales', 'expected', 'the shards hold every row');

like($coordinator->run_sql($status_query), qr/\A0\|[1-9]\d*\n1\|[1-9]\d*\z/,
    'each shard reports its number and its bytes');
for my $index (0, 1) {
    like($shards[$index]->run_sql("SELECT external_storage_filepath FROM yezzey_relation_describe_external_storage_structure('sales')"),
        qr{\A(shard$index/.*\n?)+\z}, "shard $index writes under its own prefix");
    $shards[$index]->alter_system('yezzey.debug_vector' => 'require');
}

# With yezzey.debug_vector = require, a shard fails a query that it cannot run in batches.
for my $query (
    'SELECT customer, count(*), avg(amount) FROM %s GROUP BY 1',
    'SELECT day, count(*), sum(amount) FROM %s WHERE amount > 5 GROUP BY 1, customer')
{
    my $plan = $coordinator->run_sql(sprintf "EXPLAIN (VERBOSE) $query", 'sales');

    is(scalar(() = $plan =~ /Remote SQL: .*GROUP BY/g), 2, "both shards aggregate: $query");
    $coordinator->check_same_rows(map({ sprintf "($query)", $_ } qw(sales expected)),
        'the batch execution returns the expected rows');
}
$_->alter_system('yezzey.debug_vector' => 'off') for @shards;

my $shard1_sizes        = $minio->get_object_sizes('shard1/');
my $shard0_object_count = $minio->list_keys('shard0/');
$shards[0]->run_sql('TRUNCATE sales');
wait_until('shard 0 has collected', sub {
    $shards[0]->run_sql('SELECT count(*) FROM yezzey_vacuum_garbage(true)');
    $minio->list_keys('shard0/') < $shard0_object_count;
});
is_deeply($minio->get_object_sizes('shard1/'), $shard1_sizes,
    "collection on one shard deletes none of the other shard's objects");

done_testing;
