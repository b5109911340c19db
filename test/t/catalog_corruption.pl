# A catalog index that lacks rows is detected, causes no permanent loss, and is repaired as documented.
use strict;
use warnings;
use Test::More;
use Yezzey;
use Yezzey::Lifecycle;
use Yezzey::DocExamples;

my $node       = create_node('main',
    conf => $NO_MAINTENANCE_CONF . "yezzey.delta_threshold = 100\nyezzey.gc_interval = 0");
my $REPAIR_SQL = join '', grep { /REINDEX SCHEMA/ } get_sql_blocks('docs/operations.md', 'Checking the data');
my @TABLES     = qw(local_table remote_table);

$node->run_sql(q{
    CREATE TABLE expected (k int PRIMARY KEY, v text);
    CREATE TABLE local_table (LIKE expected INCLUDING INDEXES) USING ao_row;
    CREATE TABLE remote_table (LIKE local_table INCLUDING INDEXES) USING ao_column WITH (offload_policy = remote_always)});

sub write_tables
{
    my ($first_key) = @_;

    return $node->run_sql(join '', map { qq{
        INSERT INTO $_ @{[ make_rows_query($first_key, $first_key + 499) ]};
        INSERT INTO $_ @{[ make_rows_query($first_key + 500, $first_key + 509) ]};
        DELETE FROM $_ WHERE k = $first_key - 1000;} } 'expected', @TABLES);
}

# Runs $write while $index receives no entries, as a concurrent REINDEX did in version 1.0.
sub write_without_index
{
    my ($index, $write) = @_;
    my $update = "UPDATE pg_index SET indisready = %s WHERE indexrelid = 'yezzey.$index'::regclass";

    $node->run_sql(sprintf $update, 'false');
    $write->();
    return $node->run_sql(sprintf $update, 'true');
}

sub get_problems
{
    my ($table) = @_;
    return $node->run_sql("SELECT problem FROM yezzey_verify('$table')");
}

my $first_key = 1000;
write_tables($first_key);
for my $index (qw(chunk_by_offset chunk_by_position stripe_by_row delta_by_row row_mark_by_key)) {
    subtest $index => sub {
        write_without_index($index, sub { write_tables($first_key += 1000) });
        like(get_problems('local_table'), qr/^catalog index yezzey.$index lacks rows. Run REINDEX SCHEMA yezzey/,
            'yezzey_verify names the index and the repair command');

        my @statements = (
            q{SELECT yezzey_compact('remote_table')},
            q{SELECT yezzey_offload_relation('local_table')},
            q{SELECT yezzey_clone_relation('remote_table', 'clone')},
            'VACUUM FULL remote_table',
            'ALTER TABLE local_table SET ACCESS METHOD heap',
            $index =~ /^chunk/ ? 'INSERT INTO local_table ' . make_rows_query(-500, -1) : ());

        like($node->get_sql_error($_), qr/XX002: catalog index .*HINT: +Run REINDEX/s, "rejected: $_") for @statements;
        like(($node->psql('postgres', 'VACUUM local_table'))[2], qr/WARNING: +catalog index/,
            'VACUUM warns about the catalog index');
        $node->run_sql("CLUSTER yezzey.@{[ $index =~ s/_by_.*//r ]} USING $index");
        collect_garbage($node) for 1 .. 2;

        $node->run_sql($REPAIR_SQL);
        for my $table (@TABLES) {
            is(get_problems($table), '', "$table verifies after the repair");
            $node->check_same_rows($table, 'expected', "$table has all its rows");
        }
    };
}

subtest 'background maintenance' => sub {
    my $health_query = q{SELECT count(*) > 0 FROM yezzey.health WHERE detail ~ 'stripe_by_row lacks .*REINDEX'};

    write_without_index('stripe_by_row', sub { write_tables($first_key += 1000) });
    $node->alter_system('yezzey.maintenance_interval' => '1s');
    ok($node->poll_query_until('postgres', $health_query), 'yezzey.health reports the corrupted index');
    $node->run_sql('REINDEX SCHEMA CONCURRENTLY yezzey');
    ok($node->poll_query_until('postgres', $health_query, 'f'), 'maintenance resumes after a concurrent REINDEX');
    $node->alter_system('yezzey.maintenance_interval' => 0);
    $node->run_sql("SELECT yezzey_compact('$_')") for @TABLES;
    $node->check_same_rows($_, 'expected', "$_ has all its rows") for @TABLES;
};

# Runs DML on yezzey.chunk, which core rejects for a materialized view.
sub modify_chunks
{
    my ($statement) = @_;
    my $set_kind = q{UPDATE pg_class SET (relkind, relhasrules) = (%s) WHERE oid = 'yezzey.chunk'::regclass};

    return $node->run_sql(join ';', 'BEGIN',
        sprintf($set_kind, q{'r', false}), $statement, sprintf($set_kind, q{'m', true}), 'COMMIT');
}

subtest 'corruption that REINDEX cannot repair' => sub {
    $node->run_sql('CREATE TABLE lost USING ao_row AS SELECT generate_series(1, 777) AS k');
    modify_chunks('UPDATE yezzey.chunk SET key_id = key_id + 1 WHERE rows = 777');
    like(get_problems('lost'), qr/^the local pages of a stripe were overwritten/, 'reused pages are reported');
    modify_chunks('DELETE FROM yezzey.chunk WHERE rows = 777');
    like(get_problems('lost'), qr/^the virtual index lacks a stripe/, 'a released chunk is reported');
};

done_testing;
