# Dropping the extension's schema or owner keeps the tables that would survive as heaps.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;

my $node       = create_node('main');
my $dump_file  = PostgreSQL::Test::Utils::tempdir() . '/dump';
my $STATE_SQL  = q{SELECT extnamespace::regnamespace, extowner = 10 FROM pg_extension WHERE extname = 'yezzey'};
my $TABLES_SQL = q{
    CREATE SCHEMA analytics;
    CREATE TABLE analytics.facts USING ao_column WITH (offload_policy = remote_always)
        AS SELECT generate_series(1, 5000) AS n;
    CREATE VIEW analytics.status AS SELECT external_bytes > 0 FROM yezzey_offload_relation_status('analytics.facts');};

# Tests that the table and the view in $database work, and that $STATE_SQL returns $state.
sub check_surviving_objects
{
    my ($database, $state, $name) = @_;

    return is($node->safe_psql($database, "$STATE_SQL;" . q{
            SELECT yezzey_compact('analytics.facts');
            SELECT sum(n) FROM analytics.facts;
            TABLE analytics.status;
            SELECT count(*) FROM yezzey.offload_relation_status('analytics.facts')}),
        "$state\n\n12502500\nt\n1", $name);
}

$node->run_sql('CREATE ROLE owner; CREATE ROLE non_owner; CREATE ROLE installer SUPERUSER');
$node->run_sql('CREATE TABLE inside USING ao_row AS SELECT 1');
is($node->run_sql("BEGIN; DROP SCHEMA public CASCADE; $STATE_SQL; ROLLBACK"), '',
    'the extension is dropped if all of its tables are dropped');

$node->run_sql($TABLES_SQL . 'ALTER SCHEMA public OWNER TO owner; GRANT EXECUTE ON FUNCTION yezzey_drop_cache() TO non_owner');
like($node->get_sql_error('SET ROLE non_owner; DROP SCHEMA public CASCADE'), qr/42501/,
    'a role that does not own the schema cannot drop it');
like($node->get_sql_error('DROP SCHEMA public'), qr/2BP01/, 'dropping the schema requires CASCADE');
like($node->get_sql_error('DROP EXTENSION plpgsql CASCADE'), qr/2BP01.*yezzey requires it/,
    'PL/pgSQL cannot be dropped');
$node->run_sql('BEGIN; DROP SCHEMA public CASCADE; ROLLBACK');
check_surviving_objects('postgres', 'public|t', 'failed and rolled back drops change nothing');

my (undef, undef, $messages) = $node->psql('postgres', 'SET ROLE owner; DROP SCHEMA IF EXISTS missing, public CASCADE');
like($messages, qr/NOTICE:  moving extension "yezzey" from schema "public" to pg_catalog/, 'a notice reports the move');
is($node->run_sql(q{SELECT to_regnamespace('public'), count(*) FROM yezzey.tables WHERE relname = 'inside'}),
    '|0', 'the schema and its table are dropped');
check_surviving_objects('postgres', 'pg_catalog|t', 'a table and a view in another schema survive');

$node->run_sql('CREATE DATABASE restored');
$node->command_ok([ qw(pg_dump --format=custom), "--file=$dump_file", 'postgres' ],
    'pg_dump succeeds with the extension in pg_catalog');
$node->command_ok([ qw(pg_restore --exit-on-error --dbname=restored), $dump_file ],
    'pg_restore succeeds with the extension in pg_catalog');
check_surviving_objects('restored', 'pg_catalog|t', 'the dump has the table and the view');
is($node->safe_psql('restored', q{SELECT has_function_privilege('non_owner', 'yezzey_drop_cache()', 'EXECUTE')}),
    't', 'the dump has the grants on the moved functions');

for my $case ([ 'schema_owner', 'ALTER SCHEMA public OWNER TO owner', 'DROP OWNED BY owner CASCADE', 'pg_catalog|t' ],
    [ 'extension_owner', 'SET ROLE installer', 'DROP OWNED BY installer CASCADE', 'public|t' ],
    [ 'both_owners', 'ALTER SCHEMA public OWNER TO installer; SET ROLE installer',
      'DROP OWNED BY installer CASCADE; DROP ROLE installer', 'pg_catalog|t' ])
{
    my ($database, $setup_sql, $drop_sql, $state) = @$case;

    $node->run_sql("CREATE DATABASE $database");
    $node->safe_psql($database, "$setup_sql; CREATE EXTENSION yezzey; RESET ROLE; $TABLES_SQL $drop_sql");
    check_surviving_objects($database, $state, "$database: the table survives DROP OWNED");
}

$node->run_sql('CREATE DATABASE without_installer');
$node->command_ok([ qw(pg_dump --format=custom), "--file=$dump_file", 'extension_owner' ], 'pg_dump after DROP ROLE');
$node->command_ok([ qw(pg_restore --exit-on-error --dbname=without_installer), $dump_file ],
    'the dump names no dropped role');

done_testing;
