# Local and offloaded tables of both kinds under concurrent writers, for the tests of PostgreSQL's
# tools. Each transaction makes the same changes to all of them and to the heap table "expected", so
# every snapshot, dump and backup must show the same rows in all five.
#
#   my $node = create_workload_node('main', store => $minio);
#   my $writers = Yezzey::Workload->start_writers($node);
#   $writers->check_tool('vacuumdb', '--all');
#   $writers->stop;
#   check_collection($node, $minio);
package Yezzey::Workload;

use strict;
use warnings;

use Exporter 'import';
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;
use Yezzey::Lifecycle qw(make_offloaded_table_sql get_object_keys);

our @EXPORT = qw(@WORKLOAD_TABLES create_workload_node run_tool check_tool_succeeds check_tables check_collection);

my %STORAGE_CLAUSES = (
    local_row     => 'USING ao_row',
    local_column  => 'USING ao_column',
    remote_row    => 'USING ao_row WITH (offload_policy = remote_always)',
    remote_column => 'USING ao_column WITH (offload_policy = remote_always)');
our @WORKLOAD_TABLES = sort keys %STORAGE_CLAUSES;

my $INITIAL_ROW_COUNT = 2000;
my $CLIENT_COUNT      = 2;

# Flushes, merges and collections run concurrently with the tool, and garbage has no retention period.
my $SETTINGS = <<'END';
log_statement = ddl
shared_buffers = 32MB
max_connections = 30
max_worker_processes = 16
yezzey.maintenance_interval = 1s
yezzey.delta_flush_delay = 1s
yezzey.delta_threshold = 50
yezzey.gc_retention = 0
END

# Returns $statements once per table, with its name in place of @. The order of tables is fixed.
sub repeat_for_tables
{
    my ($statements) = @_;
    return join '', map { "$statements;\n" =~ s/\@/$_/gr } 'expected', @WORKLOAD_TABLES;
}

sub make_insert
{
    my ($first_id, $last_id) = @_;
    return "INSERT INTO @ SELECT n, md5(n::text), 0 FROM generate_series($first_id, $last_id) AS n";
}

# Returns a query that lists the tables that differ from the heap table in the rows matching $condition.
sub make_mismatch_query
{
    my ($condition) = @_;
    my $digest = "SELECT (count(*), sum(hashtextextended(t::text, 0))) FROM @ AS t WHERE $condition";

    return join ' UNION ALL ',
      map { "SELECT '$_' WHERE (@{[ $digest =~ s/\@/expected/r ]}) IS DISTINCT FROM (@{[ $digest =~ s/\@/$_/r ]})" }
      @WORKLOAD_TABLES;
}

# Returns the pgbench scripts by name and weight. Clients change disjoint ids, so commit order does not matter.
sub make_scripts
{
    my $random_id = "random(1, $INITIAL_ROW_COUNT / $CLIENT_COUNT) * $CLIENT_COUNT - :client_id";
    my $write     = <<"END";
\\set updated_id $random_id
\\set deleted_id $random_id
\\set upserted_id $random_id
\\set row_count CASE WHEN random(1, 5) = 1 THEN 60 ELSE 3 END
SELECT nextval('next_id') AS first_id \\gset
BEGIN;
@{[ repeat_for_tables(make_insert(':first_id', ':first_id + :row_count - 1') . ";
    UPDATE @ SET version = version + 1 WHERE id = :updated_id;
    DELETE FROM @ WHERE id = :deleted_id;
    INSERT INTO @ VALUES (:upserted_id, 'upserted', 0) ON CONFLICT (id) DO UPDATE SET version = @.version + 1") ]}
COMMIT;
\\sleep 30 ms
END
    my $read = 'SELECT 1 / (count(*) = 0)::int FROM (' . make_mismatch_query('true') . ") AS mismatch;\n";

    return ('write@19' => $write, 'read@1' => $read);
}

# Creates a node from $name and %options as create_node() does, with allows_streaming by default,
# and creates the workload's tables.
sub create_workload_node
{
    my ($name, %options) = @_;
    my $node = create_node($name, init => [ allows_streaming => 1 ], %options,
        conf => $SETTINGS . ($options{conf} // ''));

    $node->run_sql('CREATE TABLE expected (id int PRIMARY KEY, note text, version int);'
          . join('', map { "CREATE TABLE $_ (LIKE expected, PRIMARY KEY (id)) $STORAGE_CLAUSES{$_};" } @WORKLOAD_TABLES)
          . repeat_for_tables(make_insert(1, $INITIAL_ROW_COUNT) . '; CREATE INDEX ON @ (note)')
          . "CREATE SEQUENCE next_id START @{[ $INITIAL_ROW_COUNT + 1 ]} INCREMENT 100");
    return $node;
}

# Runs the client program @command against $node. Returns whether it succeeded, its stdout and its stderr.
sub run_tool
{
    my ($node, @command) = @_;
    local %ENV = $node->_get_env;
    my ($output, $errors) = ('', '');

    note "running @command";
    my $succeeded = IPC::Run::run(\@command, '<', \undef, '>', \$output, '2>', \$errors);
    return ($succeeded, $output, $errors);
}

# Tests that the client program @command, run against $node, exits with 0 and reports no error.
# Returns its stdout.
sub check_tool_succeeds
{
    my ($node, @command) = @_;
    my ($succeeded, $output, $errors) = run_tool($node, @command);

    local $Test::Builder::Level = $Test::Builder::Level + 1;
    ok($succeeded && $errors !~ /\b(error|fatal):/i, join ' ', map { s{[^=\s]*/}{}gr } @command) or diag $output, $errors;
    return $output;
}

# Tests that the tables in $database of $node equal the heap table, read sequentially and through
# each index. $name prefixes the test description.
sub check_tables
{
    my ($node, $name, $database) = @_;
    my $sql = join ";\n", "SELECT 'expected is empty' WHERE NOT EXISTS (TABLE expected)", make_mismatch_query('true'),
      'SET enable_seqscan = off; SET yezzey.enable_scan = off', map { make_mismatch_query($_) } 'id > 0', "note < '2'";

    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return is($node->safe_psql($database // 'postgres', $sql), '', "$name: the tables equal the heap table");
}

# Tests garbage collection on $node, which must own its prefix in $minio and have no writers. Expires
# all backups, releases all pins, and collects until no garbage is left. Then reads the tables of
# @databases (by default postgres) from the store.
sub check_collection
{
    my ($node, $minio, @databases) = @_;

    local $Test::Builder::Level = $Test::Builder::Level + 1;
    $node->run_sql(make_offloaded_table_sql('dropped'));
    my ($dropped_key) = get_object_keys($node, 'dropped');
    $node->run_sql('DROP TABLE dropped;' . join '', map { "SELECT yezzey_compact('$_');" } @WORKLOAD_TABLES);
    $node->run_sql('SELECT yezzey_release_pin(server) FROM yezzey.pins');

    # The message advances WAL, so that the horizon passes every expire_lsn on an idle server too.
    ok($node->poll_query_until('postgres', q{
           SELECT yezzey_set_backup_horizon(pg_logical_emit_message(true, 'test', '')) \gset
           SELECT DISTINCT reason FROM yezzey_vacuum_garbage(true) WHERE NOT deleted}, ''),
        'collection keeps no garbage');
    is(scalar $minio->list_keys($dropped_key), 0, 'the object of a dropped table is deleted');

    $node->run_sql('SELECT yezzey_drop_cache()');
    for my $database (@databases ? @databases : 'postgres') {
        check_tables($node, "$database, after collection", $database);
        is($node->safe_psql($database, 'SELECT v.* FROM yezzey.tables, yezzey_verify(reloid::regclass) AS v'),
            '', "$database: yezzey_verify finds nothing");
    }
    return;
}

# Starts pgbench on $node, and returns once it has committed.
sub start_writers
{
    my ($class, $node) = @_;
    my $self      = bless { node => $node, output => '', errors => '' }, $class;
    my $directory = PostgreSQL::Test::Utils::tempdir();
    my %scripts   = make_scripts();

    append_to_file("$directory/" . s/\@.*//r, $scripts{$_}) for keys %scripts;
    $self->{harness} = IPC::Run::start(
        [   qw(pgbench --no-vacuum --verbose-errors --time=3600), "--client=$CLIENT_COUNT",
            (map { "--file=$directory/$_" } sort keys %scripts), $node->connstr('postgres')
        ],
        '<', \undef, '>', \$self->{output}, '2>', \$self->{errors});
    $self->wait_for_commits;
    return $self;
}

# Returns once the writers have committed $transaction_count more transactions, 3 by default.
sub wait_for_commits
{
    my ($self, $transaction_count) = @_;
    my $last_id = $self->{node}->run_sql('SELECT max(id) FROM expected') + 100 * ($transaction_count // 3);

    wait_until('the writers commit', sub {
        $self->{harness}->pump_nb if $self->{harness}->pumpable;
        die "a writer failed: $self->{errors}" if $self->{errors};
        $self->{node}->run_sql("SELECT max(id) >= $last_id FROM expected") eq 't';
    });
    return;
}

# Tests that the client program @command succeeds, and that the tables equal the heap table after
# further writes. Returns its stdout.
sub check_tool
{
    my ($self, @command) = @_;

    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my $output = check_tool_succeeds($self->{node}, @command);
    $self->wait_for_commits;
    check_tables($self->{node}, "after $command[0]");
    return $output;
}

# Stops pgbench with SIGALRM, as its --time option does, and tests that no transaction failed.
sub stop
{
    my ($self) = @_;

    $self->{harness}->signal('ALRM');
    $self->{harness}->finish;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return like($self->{errors} . $self->{output}, qr/\Apgbench \(.*^number of failed transactions: 0 /ms,
        'no writer failed');
}

1;
