# pg_dump, pg_restore and pg_dumpall with their common options. Dumps are taken during concurrent writes.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;
use Yezzey::Workload;

my $minio          = Yezzey::Minio->start;
my $node           = create_workload_node('main', store => $minio);
my $dump_directory = PostgreSQL::Test::Utils::tempdir();
my @table_options  = map { "--table=$_" } 'expected', @WORKLOAD_TABLES;
my @psql           = qw(psql --no-psqlrc --quiet --set=ON_ERROR_STOP=1);
my @pg_restore     = qw(pg_restore --exit-on-error);

# The foreign key gives --disable-triggers something to disable.
$node->run_sql(q{
    CREATE ROLE table_owner;
    ALTER TABLE remote_column OWNER TO table_owner;
    CREATE TABLE parent (id int PRIMARY KEY) USING ao_column;
    CREATE TABLE child (id int REFERENCES parent) USING ao_row;
    INSERT INTO parent VALUES (1);
    INSERT INTO child VALUES (1)});

my %dump_options = (
    plain         => [],
    custom        => ['--format=custom'],
    directory     => [ '--format=directory', '--jobs=2' ],
    tar           => ['--format=tar'],
    clean         => [ '--clean', '--if-exists' ],
    schema_only   => ['--schema-only'],
    data_only     => [ '--data-only', '--disable-triggers' ],
    tables        => \@table_options,
    public_schema => [ '--schema=public', '--format=custom' ],
    inserts       => ['--inserts'],
    upserts       => [ '--data-only', '--column-inserts', '--rows-per-insert=100', '--on-conflict-do-nothing', @table_options ],
    no_owner      => [ '--no-owner', '--no-privileges' ],
    heap          => [ '--no-table-access-method', '--format=custom' ],
    serializable  => ['--serializable-deferrable']);

my $writers = Yezzey::Workload->start_writers($node);
check_tool_succeeds($node, 'pg_dump', '--no-sync', @{ $dump_options{$_} },
    "--file=$dump_directory/$_") for sort keys %dump_options;
check_tool_succeeds($node, 'pg_dumpall', '--no-sync', "--file=$dump_directory/all");

my $STORAGE_QUERY = q{SELECT relname, access_method, policy, policy = 'local' OR objects > 0
                      FROM yezzey.tables WHERE relname ~ '^(local|remote)_' ORDER BY 1};
my $expected_storage = $node->run_sql($STORAGE_QUERY);
my @databases;

# Creates $database and runs @commands in it: each is SQL, or a reference to a command line.
sub restore_database
{
    my ($database, @commands) = @_;

    $node->run_sql("CREATE DATABASE $database TEMPLATE template0");
    ref $_ ? check_tool_succeeds($node, @$_, "--dbname=$database") : $node->safe_psql($database, $_) for @commands;
    return;
}

sub check_database
{
    my ($server, $database) = @_;

    check_tables($server, $database, $database);
    $server->safe_psql($database, join '', map { "SELECT yezzey_compact('$_');" } @WORKLOAD_TABLES);
    return is($server->safe_psql($database, $STORAGE_QUERY), $expected_storage,
        "$database: access methods and policies are kept");
}

sub check_restore
{
    my ($database, @commands) = @_;

    restore_database($database, @commands);
    push @databases, $database;
    return check_database($node, $database);
}

sub make_psql_command    { return [ @psql, "--file=$dump_directory/$_[0]", @_[ 1 .. $#_ ] ] }
sub make_restore_command { return [ @pg_restore, "$dump_directory/$_[0]", @_[ 1 .. $#_ ] ] }

check_restore('plain', make_psql_command('plain'), make_psql_command('clean'));
check_restore('parallel', make_restore_command('directory', '--jobs=2'),
    make_restore_command('custom', '--jobs=2', '--clean'));
check_restore('one_transaction', make_restore_command('tar', '--single-transaction'),
    make_restore_command('custom', '--single-transaction', '--clean', '--if-exists'));
check_restore('sections', map { make_restore_command('custom', "--section=$_") } qw(pre-data data post-data));
check_restore('dumped_separately', make_psql_command('schema_only'), make_psql_command('data_only'),
    make_psql_command('upserts'));
check_restore('restored_separately', make_restore_command('custom', '--schema-only'),
    make_restore_command('custom', '--data-only', '--disable-triggers', '--jobs=2'));
check_restore('inserts', make_psql_command('inserts', '--single-transaction'));
check_restore('serializable', make_psql_command('serializable'));
check_restore('no_owner', make_psql_command('no_owner'));
is($node->safe_psql('no_owner', "SELECT tableowner = current_user FROM pg_tables WHERE tablename = 'remote_column'"),
    't', 'no_owner: the table belongs to the restoring user');

# A selection of tables or schemas does not include the extension.
$node->run_sql('CREATE DATABASE no_extension TEMPLATE template0');
my ($succeeded, undef, $errors) = run_tool($node, @{ make_psql_command('tables', '--single-transaction') }, '--dbname=no_extension');
ok(!$succeeded && $errors =~ /access method "ao_\w+" does not exist/,
    'selected tables are rejected without the extension') or diag $errors;
check_restore('dumped_tables', 'CREATE EXTENSION yezzey', make_psql_command('tables'));
check_restore('restored_tables', 'CREATE EXTENSION yezzey', make_restore_command('custom', @table_options));
check_restore('dumped_schema', 'CREATE EXTENSION yezzey', make_restore_command('public_schema', '--schema=public'));

restore_database('heap', make_restore_command('heap', '--no-table-access-method'));
check_tables($node, 'heap', 'heap');
is($node->safe_psql('heap', 'SELECT count(*) FROM yezzey.tables'), 0, 'heap: every table is a heap table');

# --create with --clean drops the database first.
check_tool_succeeds($node, qw(pg_dump --no-sync --create --clean), "--file=$dump_directory/create", 'plain');
check_tool_succeeds($node, qw(pg_dump --no-sync --format=custom), "--file=$dump_directory/create_custom", 'plain');
for my $command (make_psql_command('create'), make_restore_command('create_custom', '--create', '--clean')) {
    check_tool_succeeds($node, @$command, '--dbname=template1');
    check_database($node, 'plain');
}

my $new_cluster = create_node('new', store => $minio, start => 0);
$new_cluster->start;
(undef, undef, $errors) = run_tool($new_cluster, 'psql', '--no-psqlrc', "--file=$dump_directory/all");
like($errors, qr/\A[^\n]*role "\w+" already exists\n\z/,
    'pg_dumpall restores into a new cluster, which has the superuser already');
check_database($new_cluster, 'postgres');

$writers->stop;
check_collection($node, $minio, 'postgres', @databases);

done_testing;
