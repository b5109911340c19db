# Catalogs can gain columns in place, and a library that is newer than a database's catalogs reports an error.
use strict;
use warnings;
use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;
use Yezzey::Lifecycle;

my $node    = create_node('main', init => [ allows_streaming => 1, extra => ['--data-checksums'] ],
    conf => $NO_MAINTENANCE_CONF);
my $standby = create_node_from_backup('standby', $node);

sub write_tables
{
    my ($server, $first_key) = @_;

    return $server->run_sql(join '', map { qq{
        INSERT INTO $_ @{[ make_rows_query($first_key, $first_key + 4999) ]};
        INSERT INTO $_ @{[ make_rows_query($first_key + 5000, $first_key + 5009) ]};
        UPDATE $_ SET v = 'updated' WHERE k % 100 = 1;
        DELETE FROM $_ WHERE k % 100 = $first_key / 10000 + 1;} } qw(actual expected));
}

$node->run_sql('CREATE TABLE expected (k int, v text);
                CREATE TABLE actual (LIKE expected) USING ao_column WITH (offload_policy = remote_always)');
write_tables($node, 10000);

my $old_digest = $node->get_digest('expected');
my $reader     = $node->background_psql('postgres');
$reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
write_tables($node, 20000);
$node->run_sql(q{SELECT yezzey_compact('actual')});
write_tables($node, 30000);

my $ROW_VERSIONS_QUERY = 'SELECT ctid, xmin, xmax, cmin FROM yezzey.delta UNION ALL SELECT ctid, xmin, xmax, cmin FROM yezzey.row_mark';
my $row_versions = $node->run_sql($ROW_VERSIONS_QUERY);

$node->run_sql(q{BEGIN; SELECT yezzey.add_catalog_columns('yezzey.delta', '0 AS undone'); ROLLBACK});
$node->run_sql(q{SELECT yezzey.add_catalog_columns(oid, $$0::int8 AS added, ''::text COLLATE "C" AS note$$)
                 FROM pg_class WHERE relnamespace = 'yezzey'::regnamespace AND relkind = 'm'});
is($node->run_sql($ROW_VERSIONS_QUERY), $row_versions, 'rows keep their TIDs and transaction information');
is($reader->query_safe('SELECT count(*), sum(hashtextextended(t::text, 0)) FROM actual AS t'),
    $old_digest, 'an old snapshot keeps its rows');
$reader->quit;
is($node->run_sql(q{SELECT reloptions FROM pg_class WHERE oid = (SELECT reltoastrelid FROM pg_class WHERE oid = 'yezzey.storage'::regclass)}),
    '{vacuum_truncate=false}', 'a catalog gains a TOAST table when it needs one');

write_tables($node, 40000);
$node->run_sql(q{SELECT yezzey_compact('actual'); VACUUM FULL; SELECT count(*) FROM yezzey_vacuum_garbage(true)});
write_tables($node, 50000);
$node->wait_for_catchup($standby);

sub check_server
{
    my ($server, $name) = @_;

    $server->check_same_rows('actual', 'expected', "$name has the rows");
    return is($server->run_sql('SELECT count(*) > 0, count(added), count(note) FROM yezzey.delta'), 't|0|0',
        "$name has the columns");
}
check_server($node,    'the primary');
check_server($standby, 'the standby');
$standby->stop;

like($node->get_sql_error(q{SELECT yezzey.add_catalog_columns('yezzey.delta', '0 AS origin')}), qr/42701/,
    'adding a duplicate column name is rejected');
like($node->get_sql_error(q{SELECT yezzey.add_catalog_columns('expected', '0 AS added')}), qr/42809/,
    'adding a column to a table that is not a catalog is rejected');

my $new_server = "$ENV{YEZZEY_SANDBOX}/" . (-d "$ENV{YEZZEY_SANDBOX}/new-server" ? 'new-server' : 'server');
my $upgraded   = create_node('upgraded', install_path => $new_server, conf => $NO_MAINTENANCE_CONF, start => 0,
    init => [ extra => ['--data-checksums'] ]);

# Recent minor releases give every table's columns this option, which earlier ones reject.
$node->run_sql("UPDATE pg_attribute SET attoptions = NULL WHERE attoptions::text LIKE '{pg_attver=%'");
$node->stop;
$upgraded->use_directory($node->store_directory);
ok($upgraded->run_log([
    'pg_upgrade', '--no-sync', '--socketdir' => $upgraded->host,
    '--old-datadir' => $node->data_dir,     '--old-bindir' => "$ENV{YEZZEY_SANDBOX}/server/bin", '--old-port' => $node->port,
    '--new-datadir' => $upgraded->data_dir, '--new-bindir' => "$new_server/bin",                 '--new-port' => $upgraded->port ]),
    'pg_upgrade succeeds');
$upgraded->start;
write_tables($upgraded, 60000);
check_server($upgraded, 'the upgraded server');
is($upgraded->run_sql(q{SELECT reloptions FROM pg_class WHERE oid = 'yezzey.stripe'::regclass}),
    '{vacuum_truncate=false}', "pg_upgrade keeps the catalog's options");
$upgraded->stop;

subtest 'a database that needs the update' => sub {
    my $UPDATE_ERROR = qr/55000: .*older than its library.*HINT: +Run ALTER EXTENSION yezzey UPDATE/s;

    $node->start;
    my @objects = glob $node->store_directory . '/*/*.yz1';
    $node->run_sql(q{UPDATE pg_class SET relname = 'hidden' WHERE oid = 'yezzey.row_mark'::regclass});
    like($node->get_sql_error('TABLE actual'), $UPDATE_ERROR, 'a missing catalog raises the update error');
    $node->run_sql(q{
        UPDATE pg_class SET relname = 'row_mark' WHERE oid = 'yezzey.hidden'::regclass;
        UPDATE pg_class SET relname = 'hidden_' || relname WHERE relname LIKE 'chunk%';
        UPDATE pg_type SET typname = 'hidden_chunk' WHERE typname = 'chunk';
        CREATE MATERIALIZED VIEW yezzey.chunk AS SELECT 0::int8 AS storage WHERE false;
        CREATE INDEX chunk_by_offset ON yezzey.chunk (storage);
        CREATE INDEX chunk_by_position ON yezzey.chunk (storage)});
    like($node->get_sql_error($_), $UPDATE_ERROR, "missing columns: $_")
      for 'TABLE actual', 'DROP TABLE actual', q{SELECT yezzey_compact('actual')}, 'SELECT * FROM yezzey_vacuum_garbage(true)';

    my $log_offset = -s $node->logfile;
    $node->alter_system('yezzey.maintenance_interval' => '1s', log_min_messages => 'debug1');
    wait_until('three cycles have started', sub {
        (() = slurp_file($node->logfile, $log_offset) =~ /starting background worker process "yezzey maintenance/g) >= 6;
    });
    is(scalar(() = slurp_file($node->logfile, $log_offset) =~ /LOG: +could not maintain table "actual"/g), 1,
        'the maintenance worker logs the error once');
    ok(@objects && !grep({ !-f } @objects), 'no object is deleted while the catalogs are outdated');
};

done_testing;
