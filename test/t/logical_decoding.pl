# Logical decoding skips every write to an append-optimized table, and shows no catalog change.
use strict;
use warnings;
use Test::More;
use Yezzey;
use Yezzey::Lifecycle;
use Yezzey::Release;

my $node = create_node('main', install_path => get_release_server(), init => [ allows_streaming => 'logical' ],
    conf => $NO_MAINTENANCE_CONF . 'logical_decoding_work_mem = 64kB');

$node->run_sql(q{
    CREATE TABLE published (k int PRIMARY KEY);
    CREATE PUBLICATION heap_only FOR TABLE published;
    CREATE TABLE actual (k int PRIMARY KEY, v text) USING ao_column;
    CREATE TABLE expected (LIKE actual INCLUDING INDEXES);
    CREATE MATERIALIZED VIEW yezzey.user_view AS TABLE published;
    CREATE UNIQUE INDEX ON yezzey.user_view (k)});

# Inserts, updates and deletes rows of the catalogs, and adds $key to the published table.
sub write_tables
{
    my ($key) = @_;

    return $node->run_sql(qq{
        INSERT INTO actual SELECT k + $key * 10000, v FROM @{[ make_rows_query(1, 5000) ]} AS new_rows;
        BEGIN;
        INSERT INTO actual SELECT $key, string_agg(md5(n::text), '') FROM generate_series(1, 1000) AS n ON CONFLICT DO NOTHING;
        INSERT INTO published VALUES ($key) ON CONFLICT DO NOTHING;
        INSERT INTO actual SELECT k, 'upsert' FROM generate_series(100, 2000) AS k ON CONFLICT (k) DO UPDATE SET v = 'again';
        COMMIT;
        DELETE FROM actual WHERE k % 7 = 0;
        SELECT yezzey_compact('actual');
        SELECT yezzey_offload_relation('actual')});
}

sub peek_changes
{
    my ($options) = @_;
    return $node->run_sql("SELECT data FROM pg_logical_slot_peek_changes('test_decoding', NULL, NULL $options)
                           WHERE data !~ '^(BEGIN|COMMIT|(opening|closing) a streamed block|committing)'");
}

my $PGOUTPUT_QUERY = q{
    SELECT string_agg(chr(get_byte(data, 0)), '') FROM pg_logical_slot_peek_binary_changes(
        'pgoutput', NULL, NULL, 'proto_version', '1', 'publication_names', 'heap_only')};

$node->run_sql(q{SELECT pg_create_logical_replication_slot(name, name) FROM unnest(ARRAY['test_decoding', 'pgoutput']) AS name});
write_tables(1);
like($node->get_sql_error($PGOUTPUT_QUERY), qr/invalid ordering of speculative insertion/,
    'decoding fails with the library of version 1.0');

$node->stop;
install_current_files();
$node->start;
is($node->run_sql($PGOUTPUT_QUERY), 'BRIC', 'the current library decodes the WAL of version 1.0');

write_tables(2);
$node->run_sql('ALTER EXTENSION yezzey UPDATE');
write_tables(3);
$node->run_sql('VACUUM FULL yezzey.stripe; REINDEX SCHEMA CONCURRENTLY yezzey');
is($node->run_sql($PGOUTPUT_QUERY) =~ tr/IUD//cdr, 'III', 'pgoutput sends only the published rows');
is(peek_changes(''), join("\n", map { "table public.published: INSERT: k[integer]:$_" } 1 .. 3),
    'test_decoding shows no catalog change');
is(scalar(split /\n/, peek_changes(q{, 'stream-changes', '1'})), 3, 'test_decoding streams no catalog change');

$node->run_sql('REFRESH MATERIALIZED VIEW CONCURRENTLY yezzey.user_view');
like(peek_changes(''), qr/table yezzey.user_view: INSERT/, 'other materialized views are decoded as before');

# At wal_level = logical, the confirmation of an upsert uses a different WAL record type.
$node->run_sql(q{SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots;
                 INSERT INTO expected TABLE actual; CHECKPOINT});
$node->run_sql("INSERT INTO $_ SELECT k, 'last' FROM generate_series(1, 300) AS k ON CONFLICT (k) DO UPDATE SET v = 'updated'")
  for qw(actual expected);
$node->stop('immediate');
$node->start;
$node->check_same_rows('actual', 'expected', 'upserts survive a crash');

done_testing;
