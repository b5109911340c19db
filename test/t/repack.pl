# pg_repack in each of its modes, and other ways to swap the files of two relations.
use strict;
use warnings;

use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;

my $node = create_node('main', conf => 'allow_in_place_tablespaces = on');
my @tables = qw(by_column by_row offloaded cached plain_heap);

sub check_tables
{
    my ($name) = @_;

    $node->check_same_rows($_, 'expected', "$name: $_ has its rows") for @tables;
    is($node->run_sql(join ';', 'SET enable_seqscan = off', map { "SELECT k FROM $_ WHERE k = 4001" } @tables),
        join("\n", (4001) x @tables), "$name: the indexes find a row");
    return;
}

# Runs pg_repack with @arguments. Returns whether it succeeded, and its output.
sub run_repack
{
    my @arguments = @_;
    local %ENV = $node->_get_env(PGOPTIONS => '-c default_table_access_method=ao_column');
    my $output = '';
    my $succeeded = IPC::Run::run([ qw(pg_repack --dbname=postgres), @arguments ], '>&', \$output);

    return ($succeeded, $output);
}

sub get_filenodes
{
    return split /\n/, $node->run_sql(join ';', map { "SELECT pg_relation_filenode('$_')" } @_);
}

$node->run_sql(q{
    CREATE TABLE expected (k int PRIMARY KEY, dropped text, v text);
    CREATE TABLE by_column (LIKE expected INCLUDING INDEXES) USING ao_column;
    CREATE TABLE by_row (LIKE expected INCLUDING INDEXES) USING ao_row;
    CREATE TABLE offloaded (LIKE expected INCLUDING INDEXES) USING ao_column
        WITH (offload_policy = remote_always, bloom_columns = v);
    CREATE TABLE cached (LIKE expected INCLUDING INDEXES) USING ao_row WITH (offload_policy = cache_writes);
    CREATE TABLE plain_heap (LIKE expected INCLUDING INDEXES);
    CREATE TABLESPACE other LOCATION ''});
$node->run_sql(join '', map { qq{
    INSERT INTO $_ SELECT g, 'x', md5(g::text) FROM generate_series(1, 5000) g;
    DELETE FROM $_ WHERE k % 10 = 0;
    ALTER TABLE $_ DROP dropped, ADD added int DEFAULT 7;
    INSERT INTO $_ VALUES (0, 'in the delta store', 8);} } 'expected', @tables);

for my $pair ([qw(by_column plain_heap)], [qw(by_column by_row)]) {
    my ($first, $other) = get_filenodes(@$pair);

    like($node->get_sql_error("UPDATE pg_class SET relfilenode = $first + $other - relfilenode::int8
                               WHERE relfilenode IN ($first, $other)"),
        qr/0A000: cannot give the file of .* another access method/, "swapping the files of @$pair is rejected");
}
like($node->get_sql_error(q{BEGIN; SAVEPOINT s; UPDATE pg_class SET relam = 2 WHERE relname = 'by_row'; COMMIT}),
    qr/another access method/, 'changing the access method without the file is rejected');
check_tables('after rejected swaps');

SKIP: {
    skip 'pg_repack is not installed for this server', 1
      if $node->run_sql(q{SELECT count(*) FROM pg_available_extensions WHERE name = 'pg_repack'}) == 0;

    $node->run_sql('CREATE EXTENSION pg_repack');
    my @table_options = map { "--table=$_" } @tables;
    for my $mode ([], [ '--no-order', @table_options ], [ '--order-by=v', '--tablespace=other', '--moveidx', @table_options ],
        [ '--only-indexes', @table_options ])
    {
        my $name = 'pg_repack ' . ($mode->[0] // 'of the database');
        my @indexes = map { "${_}_pkey" } @tables;
        my %is_old_filenode = map { $_ => 1 } get_filenodes(@indexes);
        my ($succeeded, $output) = run_repack(@$mode);

        ok($succeeded, "$name succeeds") or diag $output;
        is(scalar(grep { $is_old_filenode{$_} } get_filenodes(@indexes)), 0, "$name replaces the files");
        check_tables($name);
    }
    is($node->run_sql(q{SELECT access_method, policy, local_bytes, external_bloat_bytes > 2 * external_bytes
                        FROM yezzey.tables WHERE relname = 'offloaded'}),
        'ao_column|remote_always|0|t', 'the table stays offloaded, and its former objects count as its own');
    is($node->run_sql(q{SELECT count(*) FROM yezzey.storage s WHERE NOT EXISTS
                        (SELECT FROM pg_class c WHERE c.relfilenode = s.relfilenode)}),
        0, 'no storage is left without a table');

    run_repack(@$_) for ['--schema=yezzey'], ['--table=yezzey.delta'], ['--index=yezzey.delta_by_row'],
      [ '--only-indexes', '--table=yezzey.stripe' ];
    is($node->run_sql(q{SELECT count(*) FROM pg_class WHERE relname ~ '^(index|table|log)_\d+$'}),
        0, 'pg_repack of the catalogs leaves nothing behind');
    $node->run_sql(join '', map { "UPDATE $_ SET v = 'new' WHERE k % 7 = 0;" } 'expected', @tables);
    check_tables('pg_repack of the catalogs');
}

my $path = $node->data_dir . '/' . $node->run_sql(q{SELECT pg_relation_filepath('by_row')});
$node->stop;
open my $file, '+<', $path or die "$path: $!";
print {$file} 'x' x 100;
close $file or die "$path: $!";
$node->start;

my (undef, $rows, $messages) = $node->psql('postgres', q{
    SELECT relname, rows FROM yezzey.tables WHERE relname ~ '^by_' ORDER BY 1;
    SELECT count(*) > 0 FROM yezzey.aoseg;
    SELECT count(*) > 0 FROM yezzey.yezzey_virtual_index});
is($rows, "by_column|4501\nby_row|\nt\nt", 'the views are readable although a table is corrupted');
like($messages, qr/WARNING:  could not read the status of table "by_row"/, 'a warning names that table');

done_testing;
