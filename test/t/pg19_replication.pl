# Logical replication in PostgreSQL 19: publications with EXCEPT, and decoding at wal_level = replica.
use strict;
use warnings;

use Test::More;
use Yezzey;

my $node = create_node('main', init => [ allows_streaming => 1 ], conf => 'wal_level = replica');

plan skip_all => 'needs PostgreSQL 19' if $node->run_sql('SHOW server_version_num') < 190000;

$node->run_sql(q{
    CREATE TABLE plain (k int PRIMARY KEY);
    CREATE TABLE ao_table (k int PRIMARY KEY, v int) USING ao_column;
    CREATE TABLE partitioned (k int) PARTITION BY LIST (k);
    CREATE TABLE middle PARTITION OF partitioned FOR VALUES IN (1, 2) PARTITION BY LIST (k);
    CREATE TABLE leaf PARTITION OF middle FOR VALUES IN (1) USING ao_row;
    CREATE TABLE heap_leaf PARTITION OF partitioned FOR VALUES IN (3)});

sub check_rejected
{
    my ($statement, $table) = @_;
    return like($node->get_sql_error($statement), qr/table "$table" cannot be part of publication/,
        "$statement is rejected");
}

sub check_accepted
{
    my ($statement) = @_;
    return is($node->get_sql_error($statement), '', "$statement succeeds");
}

subtest 'EXCEPT' => sub {
    check_rejected('CREATE PUBLICATION all_except FOR ALL TABLES EXCEPT (TABLE ao_table)', 'leaf');
    check_rejected('CREATE PUBLICATION all_except FOR ALL TABLES EXCEPT (TABLE partitioned)', 'ao_table');
    check_accepted('CREATE PUBLICATION all_except FOR ALL TABLES EXCEPT (TABLE ao_table, partitioned), ALL SEQUENCES');
    check_accepted('INSERT INTO ao_table VALUES (1, 1); UPDATE ao_table SET v = 2; INSERT INTO partitioned VALUES (1); DELETE FROM partitioned');
    check_accepted('CREATE TABLE added PARTITION OF middle FOR VALUES IN (2) USING ao_column');
    check_rejected('CREATE TABLE other (k int) USING ao_column', 'other');
    check_rejected('CREATE TABLE other USING ao_column AS SELECT 1', 'other');
    check_rejected('ALTER PUBLICATION all_except SET ALL TABLES EXCEPT (TABLE partitioned)', 'ao_table');
    check_rejected('CREATE PUBLICATION named FOR TABLE ao_table', 'ao_table');
    check_rejected('ALTER TABLE middle DETACH PARTITION leaf', 'leaf');
    check_rejected('ALTER TABLE partitioned DETACH PARTITION middle CONCURRENTLY', '(leaf|added)');
    check_accepted('ALTER TABLE partitioned DETACH PARTITION heap_leaf');
    is($node->run_sql('SELECT tablename FROM pg_publication_tables ORDER BY 1'), "heap_leaf\nplain",
        'only heap tables are published');
    $node->run_sql('DROP PUBLICATION all_except');

    check_accepted('CREATE PUBLICATION sequences FOR ALL SEQUENCES');
    check_rejected('ALTER PUBLICATION sequences SET ALL TABLES', '(ao_table|leaf|added)');
    check_accepted('ALTER TABLE middle DETACH PARTITION leaf');
};

subtest 'a slot raises effective_wal_level' => sub {
    my ($writer, $creator) = map { $node->background_psql('postgres') } 1 .. 2;
    my $upsert = 'INSERT INTO ao_table SELECT max(k) + 1, 0 FROM ao_table ON CONFLICT DO NOTHING';

    is($node->run_sql('SHOW effective_wal_level'), 'replica', 'effective_wal_level is replica without a slot');

    # One transaction writes on both sides of the change.
    $writer->query_safe("BEGIN; $upsert");
    $creator->query_until(qr/started/,
        "\\echo started\nSELECT pg_create_logical_replication_slot('changes', 'test_decoding');\n");
    $node->poll_query_until('postgres', q{SELECT current_setting('effective_wal_level') = 'logical'})
      or die 'effective_wal_level did not change';
    $writer->query_safe("$upsert; COMMIT");
    $creator->query_safe('SELECT 1');
    $writer->query_safe("$upsert; DELETE FROM ao_table WHERE k = 1; INSERT INTO plain VALUES (7)");
    $node->run_sql(q{SELECT yezzey_compact('ao_table')});
    $_->quit for $writer, $creator;

    is( $node->run_sql(q{SELECT data FROM pg_logical_slot_get_changes('changes', NULL, NULL) WHERE data LIKE 'table %'}),
        'table public.plain: INSERT: k[integer]:7', 'only the heap table is decoded');
    is($node->run_sql('SELECT array_agg(k ORDER BY k) FROM ao_table'), '{2,3,4}', 'every change is kept');
};

done_testing;
