# pg_dump preserves rows, options and policies, and a restore writes directly to the store.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;

my $node      = create_node('main', conf => 'yezzey.maintenance_interval = 0');
my $directory = PostgreSQL::Test::Utils::tempdir();

$node->run_sql(q{
    CREATE TABLE remote (k int PRIMARY KEY, v text)
        WITH (appendonly = true, orientation = column, compresslevel = 5, bloom_columns = v, fillfactor = 70);
    INSERT INTO remote SELECT g, md5(g::text) FROM generate_series(1, 10000) g;
    SELECT yezzey_offload_relation('remote');
    DELETE FROM remote WHERE k % 10 = 0;
    INSERT INTO remote VALUES (0, 'in the delta store');
    CREATE TABLE "Local rows" USING ao_row WITH (compresstype = none) AS TABLE remote;
    CREATE TABLE cached (k int REFERENCES remote) USING ao_row WITH (offload_policy = cache_writes);
    CREATE TABLE former_ao WITH (appendonly = true, compresslevel = 3) AS SELECT 1 AS k;
    ALTER TABLE former_ao SET ACCESS METHOD heap;
    CREATE MATERIALIZED VIEW summary USING ao_column WITH (offload_policy = remote_always) AS TABLE remote;

    CREATE TABLE p (k int) PARTITION BY RANGE (k) WITH (appendonly = true, orientation = column, compresslevel = 2);
    CREATE TABLE p_old PARTITION OF p FOR VALUES FROM (0) TO (5000) WITH (offload_policy = remote_always);
    CREATE TABLE p_row PARTITION OF p FOR VALUES FROM (5000) TO (6000) USING ao_row;
    CREATE TABLE p_heap PARTITION OF p FOR VALUES FROM (6000) TO (7000) USING heap;
    INSERT INTO p SELECT generate_series(0, 6999);
    CREATE TABLE plain_parent (k int) PARTITION BY LIST (k);
    CREATE TABLE plain_child PARTITION OF plain_parent DEFAULT USING ao_row});

# Returns the access method, options and row digest of each table in $database that matches $pattern.
sub describe_tables
{
    my ($database, $pattern) = @_;

    return $node->safe_psql($database, qq{
        SELECT format(\$\$SELECT %L, %L, %L, count(*), sum(hashtext(t::text)) FROM %I t\$\$,
                      relname, amname, ARRAY(SELECT unnest(reloptions) ORDER BY 1), relname)
        FROM pg_class c LEFT JOIN pg_am a ON a.oid = relam
        WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'm', 'p') AND relname ~ '$pattern'
        ORDER BY relname \\gexec});
}

# Tests that @command prints nothing to standard error.
sub check_no_stderr
{
    my ($name, @command) = @_;
    local %ENV = $node->_get_env;

    return is((run_command(\@command))[1], '', "$name prints no error or warning");
}

check_no_stderr('pg_dump', 'pg_dump', "--file=$directory/plain", 'postgres');
check_no_stderr('pg_dump -Fc', 'pg_dump', '-Fc', "--file=$directory/custom", 'postgres');
check_no_stderr('pg_dump -t', 'pg_dump', '--table=remote', "--file=$directory/one", 'postgres');
unlike(slurp_file("$directory/plain"), qr/yezzey\./, "the dump contains none of the extension's catalogs");

$node->run_sql('CREATE DATABASE plain; CREATE DATABASE custom; CREATE DATABASE one');
$node->safe_psql('one', 'CREATE EXTENSION yezzey');
check_no_stderr('psql', qw(psql -X --single-transaction), "--file=$directory/plain", 'plain');
check_no_stderr('pg_restore', qw(pg_restore --jobs=2 --dbname=custom), "$directory/custom");
check_no_stderr('psql with a dump of one table', qw(psql -X), "--file=$directory/one", 'one');

for my $database (qw(plain custom one)) {
    my $pattern = $database eq 'one' ? '^remote$' : '.';

    is(describe_tables($database, $pattern), describe_tables('postgres', $pattern),
        "$database: access methods, options and rows are restored");
    is($node->safe_psql($database, q{
           SELECT bool_and(objects > 0 AND local_bytes = 0 AND pg_relation_size(reloid) = 8192)
           FROM yezzey.tables WHERE policy = 'remote_always'}),
        't', "$database: offloaded tables are restored without using local storage");
}

is($node->safe_psql('custom', q{
       CREATE TABLE p_new PARTITION OF p DEFAULT;
       SELECT access_method, reloptions FROM yezzey.tables t JOIN pg_class ON oid = reloid WHERE t.relname = 'p_new'}),
    'ao_column|{compresslevel=2}', 'a new partition inherits the options of a restored parent');

$node->run_sql('CREATE ROLE backup LOGIN IN ROLE pg_read_all_data');
check_no_stderr('pg_dump by pg_read_all_data', 'pg_dump', '--role=backup', "--file=$directory/reader", 'postgres');
is(slurp_file("$directory/reader") =~ s/^\\(un)?restrict .*//mgr, slurp_file("$directory/plain") =~ s/^\\(un)?restrict .*//mgr,
    'pg_read_all_data gets the same dump as a superuser');

# Restore as heap tables, on a server that has no store.
my $storeless = create_node('storeless', conf => "yezzey.storage_url = ''");
my $ROWS_SQL  = join ';', map { "SELECT count(*), sum(hashtext(t::text)) FROM $_ t" } qw(remote summary p), '"Local rows"';
my @heap_dump = (qw(pg_dump --no-table-access-method), "--file=$directory/heap");
$node->run_sql(q{CREATE TABLE aging (day date) PARTITION BY RANGE (day) WITH (tier_after = '1 day', offload_policy = cache_writes);
                 CREATE TABLE aging_all PARTITION OF aging DEFAULT USING ao_column});
$storeless->run_sql('CREATE DATABASE by_psql; CREATE DATABASE by_pg_restore; CREATE DATABASE without_extension');
check_no_stderr('pg_dump --no-table-access-method', @heap_dump, 'postgres');
check_no_stderr('psql with a dump without access methods', qw(psql -X), "--file=$directory/heap",
    $storeless->connstr('by_psql'));
check_no_stderr('pg_restore --no-table-access-method', qw(pg_restore --no-table-access-method --exit-on-error --jobs=2),
    '--dbname=' . $storeless->connstr('by_pg_restore'), "$directory/custom");
check_no_stderr('pg_dump without the extension', @heap_dump, '--extension=plpgsql', 'postgres');
check_no_stderr('psql with a dump without the extension', qw(psql -X), "--file=$directory/heap",
    $storeless->connstr('without_extension'));
for my $database (qw(by_psql by_pg_restore without_extension)) {
    is($storeless->safe_psql($database, $ROWS_SQL), $node->run_sql($ROWS_SQL), "$database: the rows are restored");
    is($storeless->safe_psql($database, q{
           CREATE TABLE p_new PARTITION OF p DEFAULT;
           SELECT relname, reloptions FROM pg_class WHERE relnamespace = 'public'::regnamespace
           AND (relam >= 16384 OR reloptions IS NOT NULL)}),
        'remote|{fillfactor=70}', "$database: all tables are heaps, with only PostgreSQL's options");
}

$node->safe_psql('plain', 'DROP TABLE p_old, p_row; DROP EXTENSION yezzey CASCADE');
is($node->safe_psql('plain', q{SELECT count(*) FROM pg_class WHERE relnamespace = 'public'::regnamespace AND reloptions IS NOT NULL}),
    0, 'tables that survive DROP EXTENSION have none of its options');

done_testing;
