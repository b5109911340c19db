# Another library, test/modules/test_smgr, registers a storage manager driver and stores a table with it.
use strict;
use warnings;

use File::Basename;
use Test::More;
use Yezzey;

my $node = create_node('main',
    conf => "shared_preload_libraries = 'test_smgr, yezzey'\nyezzey.maintenance_interval = 0");

sub list_driver_files { return map { basename($_) } sort glob $node->data_dir . '/test_smgr/*' }

sub get_drivers_in_use
{
    return $node->run_sql(q{SELECT DISTINCT driver FROM yezzey.chunk WHERE offset_finish > offset_start});
}

$node->run_sql(q{
    CREATE TABLE reference AS SELECT g AS k, md5(g::text) AS v FROM generate_series(1, 20000) g;
    CREATE TABLE t USING ao_column WITH (smgr = Files) AS TABLE reference;
    CREATE INDEX ON t (k)});
is(scalar(list_driver_files()), 1, 'the driver stores the stripe');
is($node->run_sql(q{SELECT pg_relation_size('t')}), 8192, "the table's own file has only its first page");
$node->check_same_rows('t', 'reference', 'a scan reads through the driver');

$node->run_sql("UPDATE $_ SET v = 'new' WHERE k % 1000 = 0") for qw(t reference);
$node->run_sql(q{SELECT yezzey_compact('t')});
is(get_drivers_in_use(), 'files', 'compaction writes through the driver');
$node->stop('immediate');
$node->start;
is($node->run_sql('SET enable_seqscan = off; SELECT v FROM t WHERE k = 5000'), 'new',
    'an index lookup reads through the driver after a crash');

$node->psql('postgres', q{SELECT yezzey_offload_relation('t')}, stderr => \my $notices);
is(get_drivers_in_use(), 'remote', 'an offload moves the chunks to the remote driver');
is(join(' ', sort $notices =~ m{released test_smgr/(\w+)}g), join(' ', list_driver_files()),
    "the offload releases each of the driver's files");
$node->run_sql(q{SELECT yezzey_load_relation('t')});
is(get_drivers_in_use(), 'files', 'a load moves the chunks back to the driver');
$node->check_same_rows('t', 'reference', 'the table has its rows after the load');

$node->append_conf('postgresql.conf', "shared_preload_libraries = 'yezzey'");
$node->restart;
like($node->get_sql_error('SELECT max(v) FROM t'), qr/driver "files" is not registered.*shared_preload_libraries/s,
    'without the library, the error names the missing driver');

done_testing;
