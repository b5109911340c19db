# Parallel workers read stripes that their leader has only just begun to upload.
use strict;
use warnings;

use Test::More;
use Yezzey;
use Yezzey::Io;
use Yezzey::Lifecycle;
use Yezzey::FaultProxy;

my $fault_proxy = Yezzey::FaultProxy->start(Yezzey::Minio->start);
my $node        = create_node('main', store => $fault_proxy, conf => <<"END");
$NO_MAINTENANCE_CONF
yezzey.retry_timeout = 30s
parallel_setup_cost = 0
parallel_tuple_cost = 0
parallel_leader_participation = off
max_parallel_workers_per_gather = 2
END

# More rows than the leader of a parallel index build claims in one range.
my $rows = make_rows_query(1, 140000);

# Tests that $statements succeed although their first upload is delayed by one second.
sub check_with_delayed_upload
{
    my ($statements, $name) = @_;

    $fault_proxy->reset_state;
    $fault_proxy->inject_error(503, 'SlowDown', match => $DATA_PUT, amount => 1000);
    is($node->get_sql_error($statements), '', $name);
    is($fault_proxy->get_counter('faults'), 1, "$name: the upload was delayed");
    return;
}

$node->run_sql(<<'END');
CREATE TABLE t (k int, v text) USING ao_column WITH (offload_policy = remote_always, parallel_workers = 2);
CREATE FUNCTION copy_t() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    CREATE TABLE copied AS TABLE t;
    RETURN NULL;
END $$;
CREATE TRIGGER copy_t AFTER INSERT ON t EXECUTE FUNCTION copy_t();
END
like($node->run_sql('EXPLAIN TABLE t'), qr/Gather/, 'the table is scanned by workers');
check_with_delayed_upload("INSERT INTO t $rows", "a trigger's query reads its statement's rows");
$node->check_same_rows('copied', $rows, "the trigger's query finds every row");

$node->run_sql('CREATE INDEX ON t (v)');
check_with_delayed_upload('ALTER TABLE t ALTER k TYPE bigint', "an index build reads a rewritten table's rows");
is($node->run_sql("SET enable_seqscan = off; SET yezzey.enable_scan = off; SELECT count(*) FROM t WHERE v > ''"),
    140000, 'the index has every row');

done_testing;
