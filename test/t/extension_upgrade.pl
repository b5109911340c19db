# Everything that version 1.0 stored survives each step of docs/upgrading.md.
#
# To cover another kind of table, add it to @TABLES and create_tables(). Another kind of state gets
# an entry in @STATES.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;
use Yezzey::Definitions;
use Yezzey::Io;
use Yezzey::Lifecycle;
use Yezzey::DocExamples;
use Yezzey::Release;

my $release_server = get_release_server();
my $UPDATE_HINT    = qr/ALTER EXTENSION yezzey UPDATE/;
my ($UPDATE_SQL)   = grep { $_ =~ $UPDATE_HINT } get_sql_blocks('docs/upgrading.md', 'Upgrading yezzey');

# Each has the rows of the heap table "expected".
my @TABLES = qw(local_row local_column remote_row remote_column clone_row clone_column local_clone
  cached_writes partitioned tiered);

my ($base_script) = grep { /yezzey--1\.0\.sql$/ } find_extension_files($release_server);
ok(slurp_file(get_current_server() . "/$base_script") eq slurp_file("$release_server/$base_script"),
    'sql/install still concatenates to the released script');

# The path of the agent's socket must be short.
my $gpg_home = PostgreSQL::Test::Utils::tempdir_short();
END { local $? = $?; system 'gpgconf', '--homedir', $gpg_home, '--kill', 'all' if $gpg_home }
system_or_bail(qw(gpg --batch --pinentry-mode loopback --homedir), $gpg_home, '--passphrase', '',
    qw(--quick-generate-key <server@example.org> future-default default never));

my $minio   = Yezzey::Minio->start;
my $primary = create_node('primary', store => $minio, install_path => $release_server,
    init => [ allows_streaming => 1 ], conf => qq{
    shared_buffers = 32MB
    max_prepared_transactions = 2
    autovacuum = off
    yezzey.maintenance_interval = 0
    yezzey.gc_interval = 0
    yezzey.delta_flush_delay = 1h
    yezzey.delta_threshold = 100
    yezzey.gpg_home = '$gpg_home'});
my $standby;

sub get_extension_version
{
    my ($database) = @_;
    return $primary->safe_psql($database, "SELECT extversion FROM pg_extension WHERE extname = 'yezzey'");
}

sub make_wide_rows_query
{
    my ($first_id, $last_id) = @_;
    return "SELECT n AS id, md5(n::text) AS note, n / 8.0 AS amount, ARRAY[n, -n] AS pair,
                   date '2001-01-01' + n % 700 AS day
            FROM generate_series($first_id, $last_id) AS n";
}

# Returns $statements for "expected" and each of @TABLES, with the table's name in place of @.
sub repeat_for_tables
{
    my ($statements) = @_;
    return join '', map { "$statements;\n" =~ s/\@/$_/gr } 'expected', @TABLES;
}

# Statements that add a stripe, delta rows, and tombstones for both. $number is from 1 to 9.
sub make_changes
{
    my ($number) = @_;
    my $first_id = $number * 10000;

    return repeat_for_tables(qq{
        INSERT INTO @ @{[ make_wide_rows_query($first_id, $first_id + 999) ]};
        INSERT INTO @ @{[ make_wide_rows_query($first_id + 1000, $first_id + 1029) ]};
        UPDATE @ SET amount = amount + 1 WHERE id % 1000 = 10 + $number;
        DELETE FROM @ WHERE id % 20 = $number});
}

# A query for the tables that differ from "expected", read sequentially or through their index.
my $MISMATCH_QUERY = join '', map {
    my $digest = "SELECT (count(*), sum(hashtextextended(t::text, 0))) FROM @ AS t WHERE $_";
    repeat_for_tables("SELECT '@' WHERE ($digest) IS DISTINCT FROM (" . $digest =~ s/\@/expected/r . ')')
      . 'SET enable_seqscan = off; SET yezzey.enable_scan = off;';
} 'true', 'id > 0';

sub check_tables
{
    my ($node, $database, $name) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return is($node->safe_psql($database, $MISMATCH_QUERY), '', "$name: the tables equal the heap table");
}

# Tests that $sql, in a $database that is not updated yet, prints $expected_output or fails with $UPDATE_HINT.
sub check_works_or_requests_update
{
    my ($node, $database, $sql, $expected_output, $name) = @_;
    my ($status, $output, $errors) = $node->psql($database, $sql);

    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return like($errors, $UPDATE_HINT, "$name asks for the update") if $status;
    return is($output, $expected_output, "$name works");
}

sub create_tables
{
    $primary->run_sql(qq{
        CREATE TABLE expected AS @{[ make_wide_rows_query(1, 5000) ]};
        CREATE TABLE local_row (LIKE expected, PRIMARY KEY (id)) USING ao_row;
        CREATE TABLE local_column (LIKE expected, PRIMARY KEY (id)) USING ao_column WITH (bloom_columns = note);
        CREATE TABLE remote_row (LIKE expected, PRIMARY KEY (id)) USING ao_row;
        CREATE TABLE remote_column (LIKE expected, PRIMARY KEY (id)) USING ao_column
            WITH (offload_policy = remote_always, compresslevel = 5);
        CREATE TABLE cached_writes (LIKE expected, PRIMARY KEY (id)) USING ao_column WITH (offload_policy = cache_writes);
        CREATE TABLE partitioned (LIKE expected, PRIMARY KEY (id)) PARTITION BY RANGE (id)
            WITH (appendonly = true, orientation = column);
        CREATE TABLE partitioned_low PARTITION OF partitioned FOR VALUES FROM (0) TO (2500)
            WITH (offload_policy = remote_always);
        CREATE TABLE partitioned_rest PARTITION OF partitioned DEFAULT USING ao_row;
        CREATE TABLE tiered (LIKE expected, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
        CREATE TABLE tiered_2001 PARTITION OF tiered FOR VALUES FROM ('2001-01-01') TO ('2002-01-01');
        CREATE TABLE tiered_rest PARTITION OF tiered DEFAULT;
        CREATE TABLE never_written (n int) USING ao_column});
    $primary->run_sql(join '', map { "INSERT INTO $_ TABLE expected;" } grep { !/clone/ } @TABLES);
    $primary->run_sql("SELECT yezzey_set_tiering_policy('tiered', '1 year')");
    $primary->alter_system('yezzey.maintenance_interval' => '1s');
    $primary->poll_query_until('postgres', "SELECT last_result ~ '0 postponed' AND objects > 0
                                            FROM yezzey.tiering, yezzey.tables WHERE relname = 'tiered_2001'")
      or die 'tiered_2001 was not offloaded';
    $primary->alter_system('yezzey.maintenance_interval' => 0);

    # The objects from here on have a wrapped data key, and the earlier ones a plain one.
    $primary->alter_system('yezzey.gpg_key_id' => 'server@example.org');
    $primary->run_sql(q{
        SELECT yezzey_offload_relation('remote_row');
        SELECT yezzey_clone_relation('remote_row', 'clone_row');
        SELECT yezzey_clone_relation('remote_column', 'clone_column');
        SELECT yezzey_clone_relation('local_column', 'local_clone')});

    # Compaction turns the first changes into delete bitmaps; the second ones stay as written.
    $primary->run_sql(make_changes(1) . join('', map { "SELECT yezzey_compact('$_');" } qw(local_row remote_column)));
    $primary->run_sql(make_changes(2) . repeat_for_tables('ALTER TABLE @ ADD added int DEFAULT 7'));
    return;
}

# Runs a collection, and returns a hash that maps each retained path to its expiry LSN and time.
sub get_garbage
{
    $primary->run_sql('SELECT count(*) FROM yezzey_vacuum_garbage(true)');
    return map { split /\|/, $_, 2 } split /\n/, $primary->run_sql('SELECT path, expire_lsn, expire_time FROM yezzey.garbage');
}

# Runs a collection. Returns the distinct reasons for which it kept the objects with @keys.
sub get_retention_reasons
{
    my (@keys) = @_;
    return $primary->run_sql("SELECT DISTINCT reason FROM yezzey_vacuum_garbage(true)
                              WHERE NOT deleted AND path = ANY ('{@{[ join ',', @keys ]}}')");
}

sub wait_until_deleted
{
    my ($name, @keys) = @_;

    wait_until($name, sub {
        $primary->run_sql('SELECT count(*) FROM yezzey_vacuum_garbage(true)');
        my $sizes = $minio->get_object_sizes('primary/');
        !grep { $sizes->{$_} } @keys;
    });
    return pass($name);
}

sub release_copy_pins
{
    return $primary->run_sql('SELECT yezzey_release_pin(server) FROM yezzey.pins WHERE NOT in_recovery');
}

# Version 1.0: tables, garbage on both sides of a horizon, a backup, a pinned copy and a standby.
is(get_extension_version('postgres'), '1.0', 'the released library installs version 1.0');
create_tables();
$primary->run_sql('CREATE DATABASE delayed TEMPLATE postgres');

$primary->run_sql(make_offloaded_table_sql($_)) for qw(before_horizon after_horizon);
my %garbage_keys = map { $_ => [ get_object_keys($primary, $_) ] } qw(before_horizon after_horizon);
$primary->run_sql('BEGIN;' . make_offloaded_table_sql('aborted') . 'ROLLBACK; DROP TABLE before_horizon');
get_garbage();

$primary->backup('release');
my ($horizon) = slurp_file($primary->backup_dir . '/release/backup_label') =~ /^START WAL LOCATION: (\S+)/;
$primary->run_sql("SELECT yezzey_set_backup_horizon('$horizon')");
$standby = create_node_from_backup('standby', $primary, backup => 'release', install_path => $release_server);
my $copy = create_node_from_backup('copy', $primary, backup => 'release', install_path => $release_server, init => []);
$copy->run_sql(make_changes(9));
$copy->stop;
$primary->run_sql('DROP TABLE after_horizon');

# Other state. `create` runs on version 1.0, and `query` must print the same after the update.
my @STATES = (
    {   name  => 'the owner',
        query => 'SELECT server, system_identifier, timeline FROM yezzey.storage_owner WHERE is_this_server' },
    {   name  => 'the pin of the copy',
        query => 'SELECT server, location, timeline, lsn, since FROM yezzey.pins WHERE NOT in_recovery' },
    {   name  => 'the backup horizon',
        query => 'SELECT yezzey_backup_horizon()' },
    {   name  => 'the wrapped and plain data keys',
        query => "SELECT key_id, recipients, md5(material) FROM yezzey.data_key
                  WHERE (SELECT count(DISTINCT recipients = '') = 2 FROM yezzey.data_key) ORDER BY 1" },
    {   name  => 'the expire index',
        query => "SELECT reloid, expire_lsn, expire_time, bytes FROM yezzey.yezzey_expire_index
                  WHERE 'primary/' || x_path = '$garbage_keys{after_horizon}[0]'" },
    {   name  => 'the tiering policy and its last run',
        query => 'SELECT relation, older_than, last_run, last_result FROM yezzey.tiering' },
    {   name  => 'the table options',
        query => "SELECT relname, reloptions FROM pg_class WHERE relnamespace = 'public'::regnamespace
                  AND relkind IN ('r', 'p') AND reloptions IS NOT NULL ORDER BY 1" },
    {   name   => "a user's view on the extension's views and functions",
        create => "CREATE VIEW user_view AS
                   SELECT relname, policy, s.external_bytes > 0 AS is_offloaded, yezzey_backup_horizon()
                   FROM yezzey.tables, yezzey_offload_relation_status(reloid::regclass) AS s",
        query  => 'TABLE user_view ORDER BY 1' },
    {   name   => "a user's grants and revocations",
        create => 'CREATE ROLE operator;
                   GRANT EXECUTE ON FUNCTION yezzey_set_backup_horizon(pg_lsn), yezzey_vacuum_garbage(boolean) TO operator;
                   GRANT SELECT ON yezzey.garbage TO operator;
                   REVOKE EXECUTE ON FUNCTION yezzey_prewarm(regclass) FROM PUBLIC',
        query  => "SELECT has_function_privilege('operator', 'yezzey_set_backup_horizon(pg_lsn)', 'EXECUTE'),
                          has_function_privilege('operator', 'yezzey_vacuum_garbage(boolean)', 'EXECUTE'),
                          has_table_privilege('operator', 'yezzey.garbage', 'SELECT'),
                          has_function_privilege('operator', 'yezzey_prewarm(regclass)', 'EXECUTE')" });
my $UNDO_USER_CHANGES = 'DROP VIEW user_view; DROP OWNED BY operator;
                         GRANT EXECUTE ON FUNCTION yezzey_prewarm(regclass) TO PUBLIC';

$primary->run_sql($_->{create}) for grep { $_->{create} } @STATES;
my $cached_checksum = create_random_table($primary, 'cached', 1);
my %garbage_times   = get_garbage();
$_->{expected} = $primary->run_sql($_->{query}) || die "version 1.0 shows nothing for $_->{name}" for @STATES;
is($primary->run_sql('SELECT (SELECT count(*) > 0 FROM yezzey.delta), (SELECT count(*) > 0 FROM yezzey.row_mark),
                         (SELECT bool_or(reused) FROM yezzey.chunk)'),
    't|t|t', 'version 1.0 has delta rows, tombstones and shared objects');

my $dump_file = PostgreSQL::Test::Utils::tempdir() . '/release.dump';
$primary->command_ok([ 'pg_dump', '--format=custom', "--file=$dump_file", 'postgres' ], 'pg_dump on version 1.0');
$primary->run_sql("SELECT yezzey_prewarm('cached')");
$primary->run_sql('BEGIN;' . make_changes(3) . repeat_for_tables('SELECT FROM @ WHERE id IN (20, 21020) FOR UPDATE')
      . "PREPARE TRANSACTION 'from_release'");

# The new library, on the standby first.
$standby->stop;
$standby->set_install_path(undef);
$standby->start;
$primary->run_sql(repeat_for_tables('INSERT INTO @ ' . make_wide_rows_query(6000, 6200) . '; DELETE FROM @ WHERE id = 6100'));
$primary->wait_for_catchup($standby);
check_works_or_requests_update($standby, 'postgres', $MISMATCH_QUERY, '', 'reading on a new standby of an old primary');

install_current_files();
like($primary->get_sql_error($UPDATE_SQL), qr/55000.*HINT: .*restart/si,
    'the update asks for a restart while the old library is loaded');
check_tables($primary, 'postgres', 'new files, old library');
$primary->restart;

for my $case (
    [ 'reading',       $MISMATCH_QUERY, '' ],
    [ 'writing',       'BEGIN;' . repeat_for_tables('INSERT INTO @ ' . make_wide_rows_query(7000, 7200)
                         . '; UPDATE @ SET note = NULL WHERE id = 7100') . "COMMIT; $MISMATCH_QUERY", '' ],
    [ 'compaction',    "SELECT yezzey_compact('clone_row'); VACUUM clone_row; $MISMATCH_QUERY", '' ],
    [ 'DDL',           make_offloaded_table_sql('transient') . 'TRUNCATE transient; DROP TABLE transient', '' ],
    [ 'yezzey_verify', "SELECT * FROM yezzey_verify('remote_row')", '' ],
    [ 'collection',    'SELECT path FROM yezzey_vacuum_garbage(true) WHERE deleted', '' ],
    map { [ "the query for $_->{name}", $_->{query}, $_->{expected} ] } @STATES)
{
    my ($name, $sql, $expected_output) = @$case;
    check_works_or_requests_update($primary, 'postgres', $sql, $expected_output, "before the update, $name");
}
like($primary->get_sql_error("SELECT FROM $_->[0] WHERE id = $_->[1] FOR UPDATE NOWAIT"), qr/55P03|$UPDATE_HINT/,
    "row $_->[1] of $_->[0] is still locked by the prepared transaction")
  for [ 'remote_column', 20 ], [ 'local_row', 21020 ];

# The update. It waits for the prepared transaction if it has to lock a catalog.
my $lock_error = $primary->get_sql_error("SET lock_timeout = '1s'; $UPDATE_SQL");
like($lock_error, qr/\A\z|55P03/, 'with a prepared transaction pending, the update succeeds or waits for a lock');
$primary->run_sql("COMMIT PREPARED 'from_release'");
$primary->run_sql($UPDATE_SQL) if $lock_error;
is(get_extension_version('postgres'), $primary->run_sql('SHOW yezzey.library_version'),
    "the database has the library's version");

is($primary->run_sql($_->{query}), $_->{expected}, "the update keeps $_->{name}") for @STATES;
is(measure_io_delta($primary, 'cache_misses', sub { is($primary->run_sql(make_checksum_query('cached')), $cached_checksum, 'the cached table is read') }),
    0, 'the cache that version 1.0 filled has no misses');
check_tables($primary, 'postgres', 'updated');
is($primary->run_sql('SELECT count(*) FROM remote_column WHERE id = 30000'), 1,
    'the rows of the prepared transaction are visible');
like($primary->get_sql_error("INSERT INTO $_ (id) VALUES (20)"), qr/23505/,
    "the key of $_ stays unique") for qw(local_row clone_column);

$primary->run_sql(make_changes(4) . 'INSERT INTO never_written VALUES (1)');
check_tables($primary, 'postgres', 'after writes');
$primary->run_sql(join '', map { "SELECT yezzey_compact('$_'); VACUUM $_;" } @TABLES, 'never_written');
$primary->run_sql("SELECT yezzey_load_relation('remote_row'); SELECT yezzey_offload_relation('local_column');
                   SELECT yezzey_rotate_keys()");
check_tables($primary, 'postgres', 'after compaction, load, offload and key rotation');
is($primary->run_sql('TABLE never_written'), 1, 'a table that version 1.0 never wrote accepts rows');
$primary->wait_for_catchup($standby);
check_tables($standby, 'postgres', 'standby');

check_works_or_requests_update($primary, 'postgres', 'SELECT path FROM yezzey_vacuum_garbage(true) WHERE deleted', '',
    'collection while another database is at version 1.0');
$primary->safe_psql('delayed', $UPDATE_SQL);

# Definitions.
$primary->run_sql("$UNDO_USER_CHANGES; CREATE DATABASE fresh TEMPLATE template0");
$primary->safe_psql('fresh', 'CREATE EXTENSION yezzey');
my @fresh_definitions = get_extension_definitions($primary, 'fresh');
ok(scalar(grep { /^function \S*yezzey_compact.*yz_compact/ } @fresh_definitions),
    'the definitions include function bodies');
is_deeply([ get_extension_definitions($primary, $_) ], \@fresh_definitions,
    "database $_ has the definitions of a fresh one")
  for qw(postgres delayed);

# Collection: each reason to keep the garbage of version 1.0 holds until it is removed.
my %current_times = get_garbage();
cmp_ok(scalar keys %garbage_times, '>=', 3, 'version 1.0 left garbage');
is_deeply({ %current_times{ keys %garbage_times } }, \%garbage_times,
    'the garbage keeps its expire_lsn and expire_time');
like(get_retention_reasons(@{ $garbage_keys{before_horizon} }), qr/gc_retention/,
    'the garbage is retained for yezzey.gc_retention');

$primary->alter_system('yezzey.gc_retention' => 0);
like(get_retention_reasons(@{ $garbage_keys{before_horizon} }), qr/pinned/, 'the pin that version 1.0 wrote holds');
$copy->set_install_path(undef);
$copy->start;
$copy->run_sql($UPDATE_SQL);
check_tables($copy, 'postgres', 'the pinned copy');
$copy->stop;
release_copy_pins();
wait_until_deleted('without the pin, garbage from before the horizon is deleted', @{ $garbage_keys{before_horizon} });
like(get_retention_reasons(@{ $garbage_keys{after_horizon} }), qr/horizon/, 'the horizon that version 1.0 set holds');

my $restored = create_node_from_backup('restored', $primary, backup => 'release', init => []);
$restored->run_sql($UPDATE_SQL);
check_tables($restored, 'postgres', 'a base backup of version 1.0');
$restored->check_same_rows('after_horizon', make_rows_query(1, 5000),
    'the backup has the table that was dropped after it');
$restored->stop;
release_copy_pins();
$primary->run_sql('SELECT yezzey_clear_backup_horizon()');
wait_until_deleted('without the horizon, the rest is deleted', keys %garbage_times);

$primary->run_sql('CREATE DATABASE from_dump TEMPLATE template0');
$primary->command_ok([ 'pg_restore', '--exit-on-error', '--dbname=from_dump', $dump_file ],
    'a dump of version 1.0 restores');

$primary->run_sql('SELECT yezzey_drop_cache()');
for my $database (qw(postgres delayed from_dump)) {
    check_tables($primary, $database, "$database, after collection");
    is($primary->safe_psql($database, 'SELECT v.* FROM yezzey.tables, yezzey_verify(reloid::regclass) AS v'),
        '', "$database: yezzey_verify finds nothing");
}

done_testing;
