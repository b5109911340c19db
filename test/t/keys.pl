# Data keys: their creation, and wrapping with real GnuPG.
use strict;
use warnings;

use IPC::Run;
use POSIX ();
use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;
use Yezzey::Lifecycle qw(pause_at_fault_point);

my @homes;
END { local $?; system 'gpgconf', '--homedir', $_, '--kill', 'all' for @homes }

# Creates a GnuPG home directory. It contains the agent's socket, so its path must be short.
sub create_gpg_home
{
    push @homes, PostgreSQL::Test::Utils::tempdir_short();
    append_to_file("$homes[-1]/gpg-agent.conf", "s2k-count 65536\ndefault-cache-ttl 0\n");
    return $homes[-1];
}

sub run_gpg
{
    my ($home, $input, @arguments) = @_;
    IPC::Run::run([ qw(gpg --batch --pinentry-mode loopback --homedir), $home, @arguments ],
        \$input, \my $output, \my $errors) or die "gpg @arguments failed";
    return $output;
}

# Generates a key for $name in $home, protected by $passphrase, and returns its fingerprint.
sub generate_key
{
    my ($home, $name, $passphrase) = @_;
    run_gpg($home, '', '--passphrase', $passphrase, '--quick-generate-key', "<$name\@example.org>",
        qw(future-default default never));
    return (run_gpg($home, '', qw(--with-colons --list-keys), "$name\@example.org") =~ /^fpr:+(\w+)/m)[0];
}

my ($home, $escrow_home) = (create_gpg_home(), create_gpg_home());
my $server_key = generate_key($home,        'server', '');
my $locked_key = generate_key($home,        'locked', 'a correct-secret');
my $escrow_key = generate_key($escrow_home, 'escrow', '');
run_gpg($home, run_gpg($escrow_home, '', '--export'), '--import');

my $node = create_node('main', init => [ allows_streaming => 1 ], conf => "yezzey.gpg_home = '$home'");
my $ROWS = '(SELECT n, md5(n::text) AS secret FROM generate_series(1, 5000) n)';

sub make_remote_table_sql { return "CREATE TABLE $_[0] USING ao_column WITH (offload_policy = remote_always) AS $ROWS" }
sub count_keys    { return $node->run_sql('SELECT count(*) FROM yezzey.data_key WHERE ' . ($_[0] // 'true')) }

$node->run_sql("BEGIN; @{[ make_remote_table_sql('rolled_back') ]}; ROLLBACK");
is(count_keys(), 0, 'a key is rolled back with its first table');

# The second session creates a key while this transaction's key is uncommitted. Waiting for a lock would time out.
my $connection = $node->connstr('postgres');
$node->run_sql(<<"END");
BEGIN;
SAVEPOINT first_try;
@{[ make_remote_table_sql('rolled_back') ]};
ROLLBACK TO first_try;
@{[ make_remote_table_sql('plain') ]};
\\! psql -Xq "$connection" -c "SET lock_timeout = '5s'" -c "@{[ make_remote_table_sql('concurrent') ]}"
COMMIT;
END
is(count_keys(), 2, 'concurrent first writers each create a key, and ROLLBACK TO discards one');
$node->run_sql(make_remote_table_sql('later'));
is(count_keys(), 2, 'later tables share a key');
$node->restart;
$node->check_same_rows($_, $ROWS, "table $_ is readable after a restart") for qw(plain concurrent later);

like($node->get_sql_error('SELECT yezzey_rotate_keys()'), qr/55000.*HINT:  Set yezzey.gpg_key_id/s,
    'rotation needs a key');

$node->run_sql("CREATE TABLE kept USING ao_column AS $ROWS");
for my $case (
    [ 'nobody@example.org', qr/no OpenPGP key "nobody\@example.org"/ ],
    [ 'example.org',        qr/Several OpenPGP keys match/ ],
    [ $escrow_key,          qr/no secret key.*HINT:  Import the secret key/s ],
    [ $locked_key,          qr/needs a passphrase.*HINT:  Set yezzey.gpg_passphrase_file/s ])
{
    $node->alter_system('yezzey.gpg_key_id' => $case->[0]);
    like($node->get_sql_error("SELECT yezzey_offload_relation('kept')"), $case->[1], "no offload to key $case->[0]");
}
like($node->get_sql_error('SELECT yezzey_rotate_keys()'), qr/needs a passphrase/,
    'no rotation to a key that cannot be used');
is($node->run_sql("SELECT sum(external_bytes) FROM yezzey_offload_relation_status('kept')"), 0,
    'the table stayed local');

my $passphrase_file = "$home/passphrase";
$node->alter_system('yezzey.gpg_passphrase_file' => $passphrase_file);
like($node->get_sql_error("SELECT yezzey_offload_relation('kept')"), qr/Could not open the passphrase file/,
    'a missing passphrase file is reported');
append_to_file($passphrase_file, "a mistyped-secret\n");
my $error = $node->get_sql_error("SELECT yezzey_offload_relation('kept')");
like($error, qr/passphrase in .* is wrong/, 'a wrong passphrase is reported');
unlike($error . slurp_file($node->logfile), qr/mistyped-secret/,
    'the wrong passphrase appears in neither the error nor the log');
unlink $passphrase_file;
append_to_file($passphrase_file, "\xEF\xBB\xBFa correct-secret\r\n");
$node->run_sql("SELECT yezzey_offload_relation('kept')");
$node->restart;
$node->check_same_rows('kept', $ROWS, 'a passphrase saved with a byte order mark and CRLF works');
is(count_keys("recipients <> ''"), 1, 'new objects got a wrapped key');

# Rotate to two recipients. One fingerprint has spaces, as gpg prints it.
my $objects_query  = 'SELECT string_agg(path || key_id, \',\' ORDER BY path) FROM yezzey.chunk';
my $objects_before = $node->run_sql($objects_query);
$node->alter_system('yezzey.gpg_key_id' => ' ' . lc($server_key) . ' , ' . join(' ', unpack '(A4)*', $escrow_key) . ',');
is($node->run_sql('SELECT yezzey_rotate_keys()'), 3, 'rotation wraps every key');
is(count_keys('length(material) = 32'), 0, 'no key is left unwrapped');
is($node->run_sql($objects_query), $objects_before, 'no object is rewritten');
$node->run_sql(make_remote_table_sql('fresh'));
is(count_keys('NOT retired'), 1, 'new objects get a key that was never stored in another form');

my $standby = create_node_from_backup('standby', $node, conf => "yezzey.gpg_home = '$escrow_home'");
$standby->check_same_rows($_, $ROWS, "the second recipient alone reads $_, on a standby") for qw(plain kept fresh);
like($standby->get_sql_error('SELECT yezzey_rotate_keys()'), qr/25006/, 'a standby does not rotate');
$standby->stop;

# A statement keeps the settings that it began with, however long it runs.
my $resume = pause_at_fault_point($node, 'upload-begun',
    'DO $$BEGIN ' . join('', map { make_remote_table_sql($_) . ';' } qw(early late)) . 'END$$');
$node->alter_system('yezzey.gpg_key_id' => $locked_key);
$node->run_sql('SELECT yezzey_rotate_keys()');
$resume->();
is(count_keys("recipients <> '$locked_key'"), 0,
    'a statement that spans a rotation leaves no key wrapped for the former recipients');
is(count_keys('NOT retired AND key_id IN (SELECT key_id FROM yezzey.chunk)'), 1,
    'a statement that spans a rotation continues with a new key');

# Repeat with a rotation that finds no key, where the former setting would store a key unwrapped.
$node->alter_system('yezzey.gpg_key_id' => '');
$node->run_sql('CREATE DATABASE keyless');
$node->safe_psql('keyless', 'CREATE EXTENSION yezzey');

my ($lock_holder, $writer) = map { $node->background_psql('keyless') } 1 .. 2;
$lock_holder->query_safe('SELECT pg_advisory_lock(1)');
$writer->query_until(qr/started/,
    "\\echo started\nDO \$\$BEGIN PERFORM pg_advisory_lock(1); @{[ make_remote_table_sql('first') ]}; END\$\$;\n");
$node->poll_query_until('keyless', 'SELECT count(*) = 1 FROM pg_locks WHERE NOT granted');
$node->alter_system('yezzey.gpg_key_id' => $locked_key);
is($node->safe_psql('keyless', 'SELECT yezzey_rotate_keys()'), 0, 'a rotation may find no key');
$lock_holder->quit;
is($writer->query_safe('SELECT DISTINCT recipients FROM yezzey.data_key JOIN yezzey.chunk USING (key_id)'),
    $locked_key, 'a statement that began before the rotation wraps the first key for the new recipients');
$writer->quit;

# Without a keyring, only keys that are in memory can be used.
$node->restart;
$node->check_same_rows('fresh', $ROWS, 'a key is unwrapped on first use');
$node->alter_system('yezzey.gpg_home' => create_gpg_home());
$node->check_same_rows('fresh', $ROWS, 'later sessions need no gpg');
like($node->get_sql_error('SELECT max(secret) FROM kept'), qr/could not unwrap data key.*no secret key/s,
    'a missing key is named');
$node->run_sql("CREATE TABLE still_local USING ao_column AS $ROWS");
like($node->get_sql_error("SELECT yezzey_offload_relation('still_local')"), qr/no secret key/,
    'an offload is rejected if its key could not be unwrapped after a restart');
$node->alter_system('yezzey.gpg_home' => '/nonexistent');
like($node->get_sql_error('SELECT max(secret) FROM kept'), qr{GnuPG home "/nonexistent"}, 'a missing home is named');

$node->run_sql('CREATE ROLE unprivileged_role');
like($node->get_sql_error("SET ROLE unprivileged_role; $_"), qr/42501/, "an ordinary user may not $_")
  for 'TABLE yezzey.data_key', 'SELECT yezzey_rotate_keys()', 'SHOW yezzey.gpg_passphrase_file';
$node->run_sql('CREATE DATABASE default_grants');
$node->safe_psql('default_grants', <<'END');
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO unprivileged_role, PUBLIC;
ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO unprivileged_role;
ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO unprivileged_role;
CREATE EXTENSION yezzey;
END
my $privileges_query = <<'END';
SELECT relname::text FROM pg_class WHERE relnamespace = 'yezzey'::regnamespace AND relkind <> 'v'
    AND has_table_privilege('unprivileged_role', oid, 'SELECT, INSERT, TRIGGER')
UNION SELECT 'the schema' WHERE has_schema_privilege('unprivileged_role', 'yezzey', 'CREATE')
UNION SELECT proname FROM pg_proc WHERE probin ~ 'yezzey' AND has_function_privilege('unprivileged_role', oid, 'EXECUTE')
ORDER BY 1
END
is($node->safe_psql('default_grants', $privileges_query), $node->run_sql($privileges_query),
    'default privileges add nothing');

# A subreaper adopts orphans as process 1 of a container does. gpg exits with 2 without a secret key.
$node->alter_system('yezzey.gpg_home' => create_gpg_home());
$node->stop;
my $log_offset = -s $node->logfile;
my $postmaster = do {
    local %ENV = $node->_get_env;
    IPC::Run::start([ 'run_as_subreaper', 'postgres', '-D', $node->data_dir ], '>>', $node->logfile, '2>&1');
};
$node->poll_query_until('postgres', 'SELECT true') or die 'the server did not start';
$node->_update_pid(1);
like($node->get_sql_error('SELECT max(secret) FROM kept'), qr/no secret key/,
    "gpg fails under a postmaster that adopts orphans ($_)")
  for 1 .. 2;

# gpg blocks when it opens this file.
my $blocked_home = create_gpg_home();
POSIX::mkfifo("$blocked_home/gpg.conf", oct 600) or die "mkfifo: $!";
$node->alter_system('yezzey.gpg_home' => $blocked_home);
like($node->get_sql_error("SET statement_timeout = '300ms'; SELECT max(secret) FROM kept"), qr/57014/,
    'a blocked gpg can be canceled');
unlink "$blocked_home/gpg.conf";
$node->stop;
$postmaster->finish;
unlike(slurp_file($node->logfile, $log_offset), qr/exit code 2|terminated by signal|reinitializing/,
    'the postmaster sees no failed child');

done_testing;
