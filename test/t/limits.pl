# Large row numbers, many partitions, huge values and long loops, in bounded memory and work.
use strict;
use warnings;

use Test::More;
use Yezzey;

my $node = create_node('main', conf => q{
    log_statement = none
    jit = off
    max_locks_per_transaction = 256
    max_parallel_workers_per_gather = 0
    shared_buffers = 16MB
    yezzey.cache_size = 0
    yezzey.maintenance_interval = 0});

$node->run_sql(q{
    CREATE FUNCTION get_peak_mb() RETURNS int LANGUAGE sql AS
    $$ SELECT substring(pg_read_file('/proc/self/status') FROM 'VmHWM:\s*(\d+)')::int / 1024 $$});

# Runs $sql. Returns the increase of the backend's peak memory in megabytes, followed by the output lines.
sub measure_memory_growth
{
    my ($sql) = @_;
    my ($before, @output) = split /\n/, $node->run_sql("SELECT get_peak_mb(); $sql; SELECT get_peak_mb()");

    return (pop(@output) - $before, @output);
}

# Past 38 million row numbers, the logical pages go beyond the first segment of a relation's file.
$node->run_sql(q{
    CREATE TABLE sparse () USING ao_column;
    BEGIN;
    INSERT INTO sparse SELECT FROM generate_series(1, 6400) a, generate_series(1, 6400) b;
    ROLLBACK;
    ALTER TABLE sparse ADD k int, ADD a int[];
    INSERT INTO sparse SELECT g, ARRAY[g % 100] FROM generate_series(1, 20000) g;
    CREATE UNIQUE INDEX ON sparse (k);
    CREATE INDEX ON sparse USING gin (a);
    CREATE INDEX ON sparse USING brin ((k + 0));
    UPDATE sparse SET a = '{-1}' WHERE k % 1000 = 0;
    ANALYZE sparse});
cmp_ok($node->run_sql('SELECT (min(ctid)::text::point)[0] FROM sparse'), '>', 131_072,
    'the rows are beyond page 131,072');
is($node->run_sql(q{
       SET enable_seqscan = off; SET enable_indexscan = off; SET effective_io_concurrency = 16;
       SELECT count(*) FROM sparse WHERE k BETWEEN 1 AND 15000;
       SELECT count(*) FROM sparse WHERE a @> '{-1}';
       SELECT count(*) FROM sparse WHERE k + 0 > 100;
       SELECT count(*) FROM sparse TABLESAMPLE SYSTEM (100);
       SELECT reltuples BETWEEN 10000 AND 40000 FROM pg_class WHERE relname = 'sparse'}),
    "15000\n20\n19900\n20000\nt", 'bitmap scans, sampling and ANALYZE find rows with large row numbers');

is($node->run_sql(q{
       BEGIN;
       SET maintenance_io_concurrency = 7;
       CREATE INDEX ON sparse USING brin (k);
       SHOW maintenance_io_concurrency;
       ANALYZE sparse;
       SHOW maintenance_io_concurrency}),
    "7\n7", 'maintenance_io_concurrency keeps its value');
is($node->run_sql(q{
       ALTER TABLESPACE pg_default SET (maintenance_io_concurrency = 8);
       CREATE TABLE sparse_parent (LIKE sparse) PARTITION BY LIST (k);
       ALTER TABLE sparse_parent ATTACH PARTITION sparse DEFAULT;
       ANALYZE sparse_parent;
       ALTER TABLESPACE pg_default RESET (maintenance_io_concurrency);
       SELECT reltuples FROM pg_class WHERE relname IN ('sparse', 'sparse_parent');
       SELECT relpages > 160000 FROM pg_class WHERE relname = 'sparse'}),
    "20000\n20000\nt", 'ANALYZE works in a tablespace that sets maintenance_io_concurrency');

my $columns = join ', ', map { "c$_ bigint" } 1 .. 200;
my $values  = join ', ', map { "g + $_" } 1 .. 200;
$node->run_sql("CREATE TABLE p ($columns) PARTITION BY HASH (c1) WITH (appendonly = true, orientation = column);"
      . join '', map { "CREATE TABLE p$_ PARTITION OF p FOR VALUES WITH (MODULUS 50, REMAINDER $_);" } 0 .. 49);
my ($growth_mb) = measure_memory_growth("SET yezzey.write_buffer_size = '8MB'; INSERT INTO p SELECT $values FROM generate_series(1, 100000) g");
cmp_ok($growth_mb, '<', 80, '160 MB of rows for 50 partitions share one write budget');
is($node->run_sql(q{SELECT sum(rows), sum(stripes), sum(delta_rows) FROM yezzey.tables WHERE relname ~ '^p'}),
    '100000|50|0', 'each partition gets one stripe');

($growth_mb, my $length) = measure_memory_growth(q{
    CREATE TABLE huge (k int, v text) USING ao_column;
    INSERT INTO huge SELECT g, repeat(md5(g::text), 100000) FROM generate_series(1, 350) g;
    VACUUM huge;
    SELECT sum(octet_length(v || '')) FROM huge});
is($length, 1_120_000_000, 'a column holds more than a gigabyte of wide values');
cmp_ok($growth_mb, '<', 256, 'wide values are written and read in less than 256 MB');

$node->run_sql('CREATE TABLE small USING ao_column AS SELECT generate_series(1, 5000) AS k; CREATE INDEX ON small (k)');
($growth_mb) = measure_memory_growth(q{
    DO $$ BEGIN FOR i IN 1..30000 LOOP PERFORM 1 FROM small WHERE k = 1; END LOOP; END $$;
    SET enable_indexscan = off; SET enable_bitmapscan = off;
    DO $$ BEGIN FOR i IN 1..5000 LOOP PERFORM 1 FROM small WHERE k = 1; END LOOP; END $$});
cmp_ok($growth_mb, '<', 16, 'lookups and scans in a loop leak no memory');

for my $method (qw(ao_column ao_row)) {
    my $request_count_query = 'SELECT requests FROM yezzey.stat_io';
    my ($before, $row_count, $after) = split /\n/, $node->run_sql(qq{
        CREATE TABLE random_$method USING $method WITH (offload_policy = remote_always) AS
        SELECT hashint4(g) AS k, 'x' || g AS v FROM generate_series(1, 200000) g;
        CREATE INDEX ON random_$method (k);
        \\c
        SET enable_seqscan = off; SET enable_bitmapscan = off;
        $request_count_query; SELECT count(v) FROM random_$method WHERE k >= -2147483648; $request_count_query});
    my $block_count = $node->run_sql("SELECT sum(blocks) FROM yezzey.stripe JOIN yezzey.storage USING (storage)
                                      WHERE relfilenode = pg_relation_filenode('random_$method')");

    is($row_count, 200_000, "$method: an index scan in random order finds every row");
    cmp_ok($after - $before, '<=', 3 * $block_count, "$method: the index scan sends at most three requests per block");
}

done_testing;
