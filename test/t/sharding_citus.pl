# Append-optimized tables distributed by Citus, managed from the coordinator.
use strict;
use warnings;

use Test::More;
use Yezzey;
use Yezzey::DocExamples;

chomp(my $library_directory = `pg_config --pkglibdir`);
plan skip_all => 'Citus is not installed for this server' unless -e "$library_directory/citus.so";

my $minio = Yezzey::Minio->start;
my ($coordinator, @workers) = map {
    create_node("node$_", store => $minio, init => [ allows_streaming => 'logical' ], conf => <<"END")
shared_preload_libraries = 'citus, yezzey'
shared_buffers = 32MB
max_connections = 100
citus.shard_count = 4
citus.local_hostname = '${\ $ENV{PGHOST}}'
yezzey.segment_index = $_
yezzey.gc_retention = 0
END
} 0 .. 2;
my $format_address = sub { sprintf "'%s', %d", $_[0]->host, $_[0]->port };
my $status_query   = "SELECT segindex, count(*), bool_and(external_bytes > 0), bool_and(offload_reloid = 'sales'::regclass)
                      FROM yezzey_offload_relation_status('sales') GROUP BY 1 ORDER BY 1";

$_->run_sql('CREATE EXTENSION citus') for $coordinator, @workers;
$coordinator->run_sql('SELECT citus_set_coordinator_host(' . $format_address->($coordinator) . ')');
$coordinator->run_sql('SELECT citus_add_node(' . $format_address->($_) . ')') for @workers;

my ($create_sql, $manage_sql, $rebalance_sql) = get_sql_blocks('docs/scale-out.md', 'Sharding with Citus');
$coordinator->run_sql($create_sql);
$coordinator->run_sql(q{
    CREATE TABLE expected AS
    SELECT n::int8 AS id, n::int8 % 5000 AS customer, (n % 1000 / 4.0)::numeric(12, 2) AS amount
    FROM generate_series(1, 60000) AS n;
    INSERT INTO sales TABLE expected});
is($coordinator->run_sql($status_query), "1|2|f|t\n2|2|f|t", 'status has a row for each shard, by worker');

$coordinator->run_sql($manage_sql);
is($coordinator->run_sql($status_query), "1|2|t|t\n2|2|t|t", 'offload reaches every shard');
$coordinator->check_same_rows('sales', 'expected', 'the distributed table has every row');
$coordinator->check_same_rows(map({ "(SELECT customer % 7, sum(amount) FROM $_ GROUP BY 1)" } qw(sales expected)),
    'aggregates agree');

my $objects = $minio->get_object_sizes('');
my @described = map { [ split /\|/ ] } split /\n/, $coordinator->run_sql(
    "SELECT segindex, external_storage_filepath, external_bytes
     FROM yezzey_relation_describe_external_storage_structure('public', 'sales')");
is(scalar(grep { $_->[1] =~ m{^node$_->[0]/} && $objects->{ $_->[1] } == $_->[2] } @described), 4,
    "each shard's object is under its worker's prefix");
is($coordinator->run_sql("SELECT count(*) FROM yezzey_dump_virtual_index('sales') WHERE reloid = 'sales'::regclass"), 4,
    'the virtual index covers the shards');
is($coordinator->run_sql("SELECT count(*) FROM yezzey_verify('sales')"), 0, 'verification finds nothing');
$minio->flip_bit($described[0][1]);
is($coordinator->run_sql("SELECT count(*) FROM yezzey_verify('sales')"), 1,
    "yezzey_verify finds a worker's corrupted object");
$minio->flip_bit($described[0][1]);

like($coordinator->get_sql_error("BEGIN; SELECT yezzey_load_relation('sales')"), qr/25001/,
    'loading in a transaction block is rejected');
like($coordinator->get_sql_error("SELECT yezzey_clone_relation('sales', 'copy')"), qr/0A000/,
    'cloning a distributed table is rejected');
like($coordinator->get_sql_error('only the owner can load the table'),
    qr/42501/, 'only the owner changes it');

# Logical replication does not see these tables' changes, so a move must block writes instead.
my $shard     = $coordinator->run_sql("SELECT min(shardid) FROM pg_dist_shard_placement WHERE nodeport = " . $workers[0]->port);
my $move_call = "SELECT citus_move_shard_placement($shard, " . join(', ', map { $format_address->($_) } @workers);
like($coordinator->get_sql_error("$move_call)"), qr/append-optimized/, 'a move by logical replication is rejected');

my $writes_sql = join '', map { "INSERT INTO sales VALUES (-$_, $_, 1); UPDATE sales SET amount = 0 WHERE customer = $_ AND id = $_;\n" } 1 .. 400;
my $writer = IPC::Run::start([ qw(psql -Xq -v ON_ERROR_STOP=1), $coordinator->connstr('postgres') ], \$writes_sql);
wait_until('the writer runs',
    sub { $writer->pump_nb; $coordinator->run_sql('SELECT count(*) FROM sales WHERE id < 0') });
$coordinator->run_sql("$move_call, shard_transfer_mode => 'block_writes')");
ok($writer->finish, 'writes during a blocking move succeed');
$coordinator->run_sql('INSERT INTO expected SELECT -n, n, 1 FROM generate_series(1, 400) AS n;
                       UPDATE expected SET amount = 0 WHERE id BETWEEN 1 AND 400');
$coordinator->check_same_rows('sales', 'expected', 'no write is lost during the move');
is($coordinator->run_sql($status_query), "1|1|t|t\n2|3|t|t", 'the moved shard is still offloaded');
$coordinator->run_sql($rebalance_sql);
$coordinator->check_same_rows('sales', 'expected', 'rebalancing keeps the rows');

$coordinator->run_sql("CALL citus_cleanup_orphaned_resources(); SELECT yezzey_load_relation('sales')");
is($coordinator->run_sql("SELECT sum(external_bytes) FROM yezzey_offload_relation_status('sales')"), 0,
    'load reaches every shard');
is($coordinator->run_sql("SELECT string_agg(DISTINCT split_part(path, '/', 1), ' ') FROM yezzey_vacuum_relation('sales')"),
    'node1 node2', "the table's garbage is reported from both workers");
wait_until('collection has reached every worker', sub {
    $coordinator->run_sql('SELECT count(*) FROM yezzey_vacuum_garbage(true)');
    $objects = $minio->get_object_sizes('');
    !grep { $objects->{ $_->[1] } } @described;
});
$coordinator->check_same_rows('sales', 'expected', 'the table keeps its rows after the collection');

$coordinator->run_sql(q{
    CREATE TABLE partitioned (LIKE expected) PARTITION BY RANGE (id) WITH (appendonly = true, orientation = column);
    CREATE TABLE partitioned_low PARTITION OF partitioned FOR VALUES FROM (MINVALUE) TO (30000);
    SELECT create_distributed_table('partitioned', 'customer');
    SELECT yezzey_define_offload_policy('partitioned');
    CREATE TABLE partitioned_high PARTITION OF partitioned FOR VALUES FROM (30000) TO (MAXVALUE);
    INSERT INTO partitioned TABLE expected});
is($coordinator->run_sql("SELECT offload_reloid::regclass::text, count(*) FROM yezzey_offload_relation_status('partitioned')
                          WHERE external_bytes > 0 GROUP BY 1 ORDER BY 1"),
    "partitioned_high|4\nparted_low|4", 'the shards of old and new partitions follow the policy');

$workers[1]->stop;
like($coordinator->get_sql_error("SELECT yezzey_offload_relation('sales')"), qr/failed on .*:${\ $workers[1]->port}/,
    'the error names a worker that is down');

done_testing;
