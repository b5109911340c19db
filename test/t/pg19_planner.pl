# Plans that PostgreSQL 19 added: each is chosen for an append-optimized table, and gives a heap's result.
use strict;
use warnings;

use Test::More;
use Yezzey;

my $node = create_node('main', conf => 'autovacuum = off');

plan skip_all => 'needs PostgreSQL 19' if $node->run_sql('SHOW server_version_num') < 190000;

# Each schema has the same tables. `fact` has stripes, deleted rows and rows in the delta store.
my %methods = (reference => 'heap', by_column => 'ao_column', by_row => 'ao_row');

$node->run_sql(qq{
    CREATE SCHEMA $_;
    SET search_path = $_;
    SET default_table_access_method = $methods{$_};
    CREATE TABLE fact (id int NOT NULL, dim_id int NOT NULL, amount bigint, price numeric(10, 2));
    INSERT INTO fact SELECT n, n % 50, nullif(n % 1000, 7) * -1000000007::int8, n / 100.0 FROM generate_series(1, 60000) AS n;
    DELETE FROM fact WHERE id % 11 = 0;
    INSERT INTO fact SELECT n, 51, n, NULL FROM generate_series(60001, 60100) AS n;
    CREATE INDEX fact_id ON fact (id);
    CREATE TABLE dim AS SELECT n % 40 AS id, 'name ' || n % 7 AS name FROM generate_series(1, 80) AS n;
    ALTER TABLE dim ALTER id SET NOT NULL;
    ANALYZE fact, dim}) for sort keys %methods;

my $SERIAL   = 'SET max_parallel_workers_per_gather = 0';
my $PARALLEL = 'SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0';

# The plan of $query must match $plan_pattern. Its result must equal that of $reference_query on heap.
sub check_query
{
    my ($name, $settings, $plan_pattern, $query, $reference_query) = @_;
    my $expected = $node->run_sql('SET search_path = reference; ' . ($reference_query // $query));

    for my $schema (qw(by_column by_row)) {
        my $prefix = "SET search_path = $schema; $settings;";

        like($node->run_sql("$prefix EXPLAIN (COSTS off) $query"), $plan_pattern, "$name, $schema: plan");
        is($node->run_sql("$prefix $query"), $expected, "$name, $schema: result");
    }
    return;
}

subtest 'parallel TID range scans' => sub {
    my $settings = "$PARALLEL; SET enable_seqscan = off";
    my $plan     = qr/Parallel Tid Range Scan/;
    my $totals   = 'SELECT count(*), sum(id), sum(amount) FROM fact';

    # The row with `id` n has row number n - 1, and a logical page has 256 rows.
    check_query('all rows', $settings, $plan, "$totals WHERE ctid >= '(0,0)'");
    check_query('two bounds', $settings, $plan, "$totals WHERE ctid > '(3,10)' AND ctid <= '(200,5)'",
        "$totals WHERE id > 3 * 256 + 10 AND id <= 200 * 256 + 5");
    check_query('without the leader', "$settings; SET parallel_leader_participation = off", $plan,
        "$totals WHERE ctid >= '(0,0)'");
    check_query('without workers', "$settings; SET max_parallel_workers = 0", $plan, "$totals WHERE ctid >= '(0,0)'");
    check_query('beyond the last row', $settings, $plan, "$totals WHERE ctid > (SELECT '(90000,1)'::tid)");
    check_query('rescans', "$settings; SET enable_material = off", qr/Nested Loop.*Gather.*$plan/s,
        "SELECT * FROM ($totals WHERE ctid >= '(0,0)') AS totals RIGHT JOIN (VALUES (1), (2), (3)) AS v ON true");
};

subtest 'eager aggregation' => sub {
    my $aggregates = 'count(*), sum(amount), avg(amount), avg(fact.id), stddev(fact.id), sum(price), max(price)';
    my $query      = "SELECT name, $aggregates FROM fact JOIN dim ON dim.id = dim_id GROUP BY name ORDER BY name";
    my $plan       = qr/Finalize.*(?:Join|Nested Loop).*YezzeyAggregate/s;

    # Without batch paths for the join, aggregating first is cheaper.
    check_query('serial',   "$SERIAL; SET enable_hashjoin = off",   $plan, $query);
    check_query('parallel', "$PARALLEL; SET enable_hashjoin = off", $plan, $query);

    # The joins multiply the rows, so aggregating first is cheaper even in batches.
    check_query('below hash joins', "$SERIAL; SET enable_mergejoin = off; SET enable_nestloop = off",
        qr/Finalize.*Hash ?Join.*YezzeyAggregate/s,
        "SELECT name, $aggregates FROM fact JOIN dim ON dim.id = dim_id JOIN dim AS peer USING (name)
         JOIN dim AS second_peer USING (name) GROUP BY name ORDER BY name");
};

subtest 'anti and semi joins' => sub {
    my $totals = 'SELECT count(*), sum(id) FROM fact';

    check_query('NOT IN', $SERIAL, qr/YezzeyHashJoin.*Anti/s, "$totals WHERE dim_id NOT IN (SELECT id FROM dim)");
    check_query('NOT IN with nulls', $SERIAL, qr/SubPlan/, "$totals WHERE amount NOT IN (SELECT id FROM dim)");
    check_query('LEFT JOIN', $SERIAL, qr/YezzeyHashJoin.*Anti/s,
        'SELECT count(*) FROM fact LEFT JOIN dim ON length(name) = dim_id WHERE dim.id IS NULL');
    check_query('IS NOT DISTINCT FROM', $SERIAL, qr/YezzeyHashJoin/,
        'SELECT count(*) FROM fact JOIN dim ON dim.id IS NOT DISTINCT FROM dim_id');
    check_query('a unique inner side', $SERIAL, qr/YezzeyAggregate/,
        'SELECT count(*) FROM dim WHERE id IN (SELECT dim_id + 20 FROM fact)');
};

subtest 'plan advice' => sub {
    my $join   = 'SELECT count(*), sum(amount) FROM fact JOIN dim ON dim.id = dim_id';
    my $rollup = 'SELECT dim_id, sum(id) FROM fact GROUP BY ROLLUP (1) ORDER BY 1';
    my @cases  = (
        [ 'INDEX_SCAN(fact fact_id)', qr/Index Scan using fact_id/, 'SELECT sum(amount) FROM fact WHERE id > 0' ],
        [ 'BITMAP_HEAP_SCAN(fact)',   qr/Bitmap Heap Scan/,         'SELECT sum(amount) FROM fact WHERE id > 0' ],
        [ 'SEQ_SCAN(fact)',           qr/YezzeyScan/,               'SELECT sum(amount) FROM fact WHERE id = 5' ],
        [ 'GATHER(fact)',             qr/Gather/, 'SELECT id FROM fact WHERE amount < 0 ORDER BY id' ],
        [ 'MERGE_JOIN_PLAIN(dim)',    qr/Merge Join/,               $join ],
        [ 'HASH_JOIN(dim)',           qr/YezzeyHashJoin/,           $join ],
        [ 'SEQ_SCAN(fact)',           qr/Gather.*YezzeyAggregate/s, $rollup, $PARALLEL ],
        [ 'NO_GATHER(fact)',          qr/\A(?!.*Gather)/s,          $rollup, $PARALLEL ]);

    for my $case (@cases) {
        my ($advice, $plan, $query, $settings) = @$case;

        check_query($advice,
            "LOAD 'pg_plan_advice'; SET pg_plan_advice.advice = '$advice'; SET min_parallel_table_scan_size = 0;" . ($settings // ''),
            $plan, $query);
    }
};

done_testing;
