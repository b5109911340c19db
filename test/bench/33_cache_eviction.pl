# Reads a table whose beginning is not cached, so that fetching it evicts the cached remainder.
use strict;
use warnings;

use Yezzey::Bench;
use Yezzey::Io;

my $node      = get_bench_node();
my $megabytes = scale_count(256);
my %reads     = (
    scan => 'SELECT ' . join(', ', map { "max(c$_ / 2)" } 1 .. 8) . ' FROM random_rows',
    load => q{SELECT yezzey_load_relation('random_rows')});

run_with_settings({ 'yezzey.cache_size' => int($megabytes * 0.9 + 1) . 'MB' }, sub {
    for my $read (qw(scan load)) {
        $node->run_sql('SELECT yezzey_drop_cache(); CREATE TABLE random_rows USING ao_column AS ' . make_random_rows_query($megabytes)
              . q{; SELECT yezzey_offload_relation('random_rows', remove_locally => false)});

        my $bytes = $node->run_sql(q{SELECT external_bytes FROM yezzey_offload_relation_status('random_rows')});
        record_result("$read through a cache that is too small", $bytes / 1000 / time_sql($reads{$read}, runs => 1),
            'MB/s');
        $node->run_sql('DROP TABLE random_rows');
    }
});
