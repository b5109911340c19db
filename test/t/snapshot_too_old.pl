# With old_snapshot_threshold, an old snapshot gets its own rows or "snapshot too old".
use strict;
use warnings;
use Test::More;
use Yezzey;
use Yezzey::Lifecycle;

my $node = create_node('main', conf => $NO_MAINTENANCE_CONF);
plan skip_all => 'PostgreSQL 17 removed old_snapshot_threshold' if $node->run_sql('SHOW server_version_num') >= 170000;

$node->append_conf('postgresql.conf', 'old_snapshot_threshold = 1min');
$node->restart;

my %CHANGES = (
    flushed   => q{SELECT yezzey_compact('flushed')},
    inserted  => 'INSERT INTO inserted VALUES (101)',
    deleted   => 'DELETE FROM deleted WHERE k > 50',
    rewritten => 'DELETE FROM rewritten WHERE k > 50',
    unchanged => '');
my $reader = $node->background_psql('postgres');

$node->run_sql("CREATE TABLE $_ USING ao_column AS SELECT generate_series(1, 100) AS k") for sort keys %CHANGES;
$node->run_sql(q{
    CREATE FUNCTION advance_snapshot_clock(minutes int) RETURNS void AS 'test_snapshot_clock' LANGUAGE c;
    CREATE FUNCTION count_rows(source text) RETURNS text LANGUAGE plpgsql STABLE AS $$
    DECLARE
        row_count text;
    BEGIN
        EXECUTE 'SELECT count(*) FROM ' || source INTO row_count;
        RETURN row_count;
    EXCEPTION WHEN SQLSTATE '72000' THEN
        RETURN SQLERRM;
    END $$});
is($reader->query_safe(q{BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count_rows('flushed')}), 100,
    'a snapshot is taken');
$node->run_sql(join ';', values %CHANGES);
is($reader->query_safe("SELECT count_rows('$_')"), 100,
    "$_: the snapshot sees its rows before vacuum removes them") for qw(flushed inserted);

$node->run_sql('SELECT txid_current(), advance_snapshot_clock(1);' x 4);
$node->run_sql('VACUUM FULL rewritten; VACUUM FREEZE yezzey.delta, yezzey.row_mark');
for my $table (qw(flushed inserted deleted rewritten)) {
    like($reader->query_safe("SELECT count_rows('$table')"), qr/^(100|snapshot too old)$/,
        "$table: a scan returns the snapshot's rows or an error");
    like($reader->query_safe("SELECT count_rows(\$\$$table WHERE ctid IN ('(0,100)', '(0,101)')\$\$)"),
        qr/^(1|snapshot too old)$/, "$table: a lookup returns the snapshot's row or an error");
}
is($reader->query_safe(q{SELECT count_rows('flushed')}), 'snapshot too old', 'vacuum has invalidated the snapshot');
is($reader->query_safe(q{SELECT count_rows('unchanged')}), 100, 'a table that did not change can still be read');
$reader->quit;
is($node->run_sql('SELECT ' . join ', ', map { "count_rows('$_')" } sort keys %CHANGES),
    '50|100|101|50|100', 'a new snapshot reads every table');

done_testing;
