# How statement times scale with a table's object count: 300 and 3,000, and 100,000 with LONG=1.
# MinIO has no added latency here, so that the figures show processing time and not round trips.
use strict;
use warnings;

use Yezzey::Bench;

my $node = create_bench_node('objects', store => get_bench_minio(), conf => <<'END');
shared_buffers = 256MB
yezzey.gc_retention = 0
yezzey.maintenance_interval = 0
yezzey.delta_threshold = 0
END
my @object_counts = map { scale_count($_) } 300, 3000, is_long_run() ? 100_000 : ();
my (@names, %times);

for my $object_count (@object_counts) {
    my $query = 'SELECT n % 7, sum(n) FROM t GROUP BY 1';
    my @steps = (
        [ 'writing, 100 a transaction' => qq{DO \$\$ BEGIN FOR i IN 1..$object_count LOOP
              INSERT INTO t SELECT generate_series(i * 100, i * 100 + 99);
              IF i % 100 = 0 THEN COMMIT; END IF; END LOOP; END \$\$} ],
        [ 'ANALYZE'       => 'ANALYZE t' ],
        [ 'planning'      => "EXPLAIN $query" ],
        [ 'count(*)'      => 'SELECT count(*) FROM t' ],
        [ 'GROUP BY'      => $query ],
        [ 'one value'     => 'SELECT * FROM t WHERE n = 5000' ],
        [ 'LIMIT 1'       => 'SELECT * FROM t LIMIT 1' ],
        [ 'one row by ctid' => "SELECT * FROM t WHERE ctid = '(1,1)'" ],
        [ 'INSERT of a row' => 'INSERT INTO t VALUES (0)' ],
        [ 'yezzey.tables' => 'TABLE yezzey.tables' ],
        map({ [ "yezzey_$_" => "SELECT count(*) FROM yezzey_$_('t')" ] }
            qw(offload_relation_status dump_virtual_index verify)),
        [ 'yezzey_clone_relation'   => "SELECT yezzey_clone_relation('t', 'u')" ],
        [ 'collection, all in use'  => 'SELECT count(*) FROM yezzey_vacuum_garbage(true)' ],
        [ 'yezzey_load_relation'    => "SELECT yezzey_load_relation('u')" ],
        [ 'yezzey_compact, merging' => "SELECT yezzey_compact('u')" ],
        [ 'yezzey_compact, releasing' => "SELECT yezzey_compact('u')" ],
        [ 'DROP TABLE'              => 'DROP TABLE t, u' ],
        [ 'collection, all garbage' => 'SELECT count(*) FROM yezzey_vacuum_garbage(true)' ]);

    @names = map { $_->[0] } @steps;
    $node->run_sql('CREATE TABLE t (n int) USING ao_column WITH (offload_policy = remote_always)');
    @{ $times{$object_count} }{@names} = time_statements([ map { $_->[1] } @steps ], node => $node);
}
record_times('objects', \@names, \@object_counts, \%times);
record_result('objects left, of all kinds', scalar get_bench_minio()->list_keys('objects/'), '');
$node->stop;
