# How statement times scale from 100 to 1,000 partitions of 1,000 rows, compared with heap.
use strict;
use warnings;

use Yezzey::Bench;

my (@names, @columns, %times);

for my $partition_count (scale_count(100), scale_count(1000)) {
    my $query = 'SELECT kind, sum(id) FROM t GROUP BY 1';
    my @steps = (
        [ 'CREATE TABLE' => 'CREATE TABLE t (part int, id int8, kind int) PARTITION BY LIST (part);' . join ';',
            map { "CREATE TABLE t_$_ PARTITION OF t FOR VALUES IN ($_)" } 1 .. $partition_count ],
        [ 'INSERT ... SELECT' => "INSERT INTO t SELECT 1 + n % $partition_count, n, n % 7 FROM generate_series(1, $partition_count * 1000) AS n" ],
        [ 'ANALYZE'                 => 'ANALYZE t' ],
        [ 'yezzey_offload_relation' => "SELECT yezzey_offload_relation('t')", 'ao_only' ],
        [ 'first GROUP BY'          => $query ],
        [ 'GROUP BY'                => $query ],
        [ 'planning'                => "EXPLAIN $query" ],
        [ 'count(*)'                => 'SELECT count(*) FROM t' ],
        [ 'one partition'           => 'SELECT sum(id) FROM t WHERE part = 1' ],
        [ 'DELETE of a tenth'       => 'DELETE FROM t WHERE id % 11 = 0' ],
        [ 'VACUUM'                  => 'VACUUM t' ],
        [ 'yezzey.tables'           => 'TABLE yezzey.tables', 'ao_only' ],
        map({ [ "yezzey_$_" => "SELECT count(*) FROM yezzey_$_('t')", 'ao_only' ] }
            qw(offload_relation_status prewarm verify vacuum_relation compact load_relation)),
        [ 'DROP TABLE' => 'DROP TABLE t' ]);

    @names = map { $_->[0] } @steps;
    for my $method (qw(heap ao_column)) {
        my @applicable_steps = grep { $method ne 'heap' || !$_->[2] } @steps;

        push @columns, ($method =~ s/_column//r) . " $partition_count";
        @{ $times{ $columns[-1] } }{ map { $_->[0] } @applicable_steps } =
          time_statements([ map { $_->[1] } @applicable_steps ], setup => "SET default_table_access_method = $method");
    }
}
record_times('partitions', \@names, \@columns, \%times);
