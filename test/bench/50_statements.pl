# Every kind of statement and every table function, once each, on small and large, narrow and wide
# tables. The large narrow table has half a million rows, or twenty million with LONG=1. The large
# wide table has a tenth as many.
use strict;
use warnings;

use File::Spec;
use PostgreSQL::Test::Utils;
use Yezzey::Bench;

my $node            = get_bench_node();
my $file            = File::Spec->rel2abs(PostgreSQL::Test::Utils::tempdir() . '/rows');
my $large_row_count = scale_count(is_long_run() ? 20_000_000 : 500_000);
my @methods         = qw(heap ao_row ao_column);

# Returns a step that calls the function named by the argument on table t.
sub make_function_step { return [ $_[0] => "SELECT count(*) FROM $_[0]('t')", 'ao_only' ] }

# Each step is [label, SQL], with 'ao_only' if heap skips it. Steps run in order, on the same tables.
my @steps = (
    [ 'CREATE TABLE'            => 'CREATE TABLE t (LIKE source)' ],
    [ 'COPY FROM'               => "COPY t FROM '$file'" ],
    [ 'CREATE TABLE AS'         => 'CREATE TABLE u AS TABLE t' ],
    [ 'INSERT ... SELECT'       => 'INSERT INTO u TABLE t' ],
    [ 'TRUNCATE'                => 'TRUNCATE u' ],
    [ 'ANALYZE'                 => 'ANALYZE t' ],
    make_function_step('yezzey_offload_relation'),
    make_function_step('yezzey_prewarm'),
    [ 'COPY TO'                 => "COPY t TO '/dev/null'" ],
    [ 'planning'                => 'EXPLAIN SELECT kind, sum(amount) FROM t GROUP BY 1' ],
    [ 'count(*)'                => 'SELECT count(*) FROM t' ],
    [ 'GROUP BY'                => 'SELECT kind, sum(amount) FROM t GROUP BY 1' ],
    [ 'LIMIT 1'                 => 'SELECT * FROM t LIMIT 1' ],
    [ 'ORDER BY ... LIMIT'      => 'SELECT * FROM t ORDER BY amount LIMIT 10' ],
    [ 'TABLESAMPLE'             => 'SELECT sum(amount) FROM t TABLESAMPLE SYSTEM (1)' ],
    [ 'ADD PRIMARY KEY'         => 'ALTER TABLE t ADD PRIMARY KEY (id)' ],
    [ 'CREATE INDEX CONCURRENTLY' => 'CREATE INDEX CONCURRENTLY t_kind ON t (kind)' ],
    [ 'CREATE INDEX USING brin' => 'CREATE INDEX ON t USING brin (id)' ],
    [ 'lookup by key'           => 'SELECT * FROM t WHERE id = 500' ],
    [ '1,000 scattered lookups' => 'SELECT (SELECT note FROM t WHERE id = 1 + n * 7919 % :rows) FROM generate_series(1, 1000) AS n' ],
    [ 'a hundredth by index'    => 'SELECT max(note) FROM t WHERE kind = 7' ],
    [ 'INSERT of a row'         => 'INSERT INTO t (id) VALUES (0)' ],
    [ 'UPDATE of a row'         => 'UPDATE t SET amount = 0 WHERE id = 500' ],
    [ 'FOR UPDATE of a tenth'   => 'SELECT id FROM t WHERE id % 10 = 4 FOR UPDATE' ],
    [ 'UPDATE of a tenth'       => 'UPDATE t SET amount = 0 WHERE id % 10 = 1' ],
    [ 'ON CONFLICT of a tenth'  => 'INSERT INTO t SELECT * FROM source WHERE id % 10 = 2 ON CONFLICT (id) DO UPDATE SET amount = 0' ],
    [ 'MERGE of a tenth'        => 'MERGE INTO t USING source ON t.id = source.id AND source.id % 10 = 5 WHEN MATCHED THEN UPDATE SET amount = 0' ],
    [ 'scattered UPDATE of a thousandth' => 'UPDATE t SET amount = 0 FROM generate_series(1, :rows / 1000) AS n WHERE id = 1 + abs(hashint4(n)::int8) % :rows' ],
    [ 'DELETE of a tenth'       => 'DELETE FROM t WHERE id % 10 = 3' ],
    [ 'GROUP BY afterwards'     => 'SELECT kind, sum(amount) FROM t GROUP BY 1' ],
    make_function_step('yezzey_compact'),
    [ 'VACUUM'                  => 'VACUUM t' ],
    map({ make_function_step("yezzey_$_") } qw(offload_relation_status offload_relation_status_per_filesegment
          relation_describe_external_storage_structure dump_virtual_index verify vacuum_relation)),
    [ 'yezzey.tables'           => 'TABLE yezzey.tables', 'ao_only' ],
    [ 'yezzey_clone_relation'   => "SELECT yezzey_clone_relation('t', 'v')", 'ao_only' ],
    [ 'ADD COLUMN'              => 'ALTER TABLE t ADD extra int DEFAULT 1' ],
    [ 'ALTER COLUMN TYPE'       => 'ALTER TABLE t ALTER extra TYPE int8' ],
    [ 'DROP COLUMN'             => 'ALTER TABLE t DROP extra' ],
    [ 'CLUSTER'                 => 'CLUSTER t USING t_kind' ],
    [ 'VACUUM FULL'             => 'VACUUM FULL t' ],
    make_function_step('yezzey_load_relation'),
    [ 'SET ACCESS METHOD heap'  => 'ALTER TABLE t SET ACCESS METHOD heap', 'ao_only' ],
    [ 'DROP TABLE'              => 'DROP TABLE IF EXISTS t, u, v' ]);

for ([ 4, 1000 ], [ 100, 1000 ], [ 4, $large_row_count ], [ 100, int($large_row_count / 10) ]) {
    my ($column_count, $row_count) = @$_;
    my $extra_columns = join '', map { $_ % 4 ? ", n * $_ % 1009 AS c$_" : ", 'word ' || n % $_ AS c$_" } 5 .. $column_count;
    my %times;

    $node->run_sql(qq{
        CREATE TABLE source AS
        SELECT n AS id, (hashint8(n) & 65535) % 100 AS kind, (hashint8(n) % 100000 / 100.0)::numeric(10, 2) AS amount,
               'note ' || hashint8(n) % 50000 AS note $extra_columns
        FROM generate_series(1::int8, $row_count) AS n;
        VACUUM ANALYZE source;
        COPY source TO '$file'});
    for my $method (@methods) {
        my @applicable_steps = grep { $method ne 'heap' || !$_->[2] } @steps;

        @{ $times{$method} }{ map { $_->[0] } @applicable_steps } = time_statements([ map { $_->[1] } @applicable_steps ],
            setup => "\\set rows $row_count\nSET default_table_access_method = $method");
    }
    record_times("$row_count rows of $column_count columns", [ map { $_->[0] } @steps ], \@methods, \%times);
    $node->run_sql('DROP TABLE source');
}
