# What YProxy keeps in the data directory does not disturb tools that copy it.
use strict;
use warnings;

use File::Find 'find';
use File::Path 'remove_tree';
use File::Spec;
use IO::Socket::UNIX;
use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;
use Yezzey::Io;

my $node         = create_node('main', conf => 'yezzey.memory_cache_size = 0');
my $directory    = File::Spec->rel2abs($node->data_dir) . '/pgsql_tmp.yezzey';
my $cache        = "$directory/pgsql_tmp/cache";
my $legacy_cache = "$directory/cache";
my $expected     = create_random_table($node, 't', 1);

# Returns the paths that pg_rewind or WAL-G would fail on, or would copy although they can vanish.
sub find_unsafe_paths
{
    my @paths;

    find({ no_chdir => 1, wanted => sub {
        my $is_skipped  = m{^\Q$directory\E/pgsql_tmp(/|$)};
        my $is_volatile = m{^\Q$directory\E/};
        push @paths, $_ if -S || (!$is_skipped && ($is_volatile || !-w));
    } }, File::Spec->rel2abs($node->data_dir));
    return @paths;
}

# Starts the server, and tests that the cache is used and that find_unsafe_paths() finds nothing.
sub check_cache
{
    my ($name) = @_;

    $node->start;
    my $reads = measure_io_delta($node, 'reads',
        sub { is($node->run_sql(make_checksum_query('t')), $expected, "$name: rows") });
    is($reads, 0, "$name: the cached objects are used");
    is_deeply([ find_unsafe_paths() ], [], "$name: no socket, read-only file or volatile file is exposed");
    $node->stop;
    return;
}

my $proxy_pid = get_io_stat($node, 'proxy_pid');
my %inodes    = map { (readlink // '') =~ /^socket:\[(\d+)\]/ ? ($1 => 1) : () } glob "/proc/$proxy_pid/fd/*";
my @sockets   = grep { $inodes{ $_->[6] } } map { [split] } split /\n/, slurp_file('/proc/net/unix');
cmp_ok(scalar @sockets, '>=', 2, 'YProxy has Unix sockets');
is_deeply([ map { $_->[7] // () } @sockets ], [], 'no socket has an address that another user could connect to');
$node->stop;
check_cache('a new directory');

rename $cache, $legacy_cache or die $!;
my ($marker) = glob $node->data_dir . '/yezzey_state/used-*';
chmod 0400, $marker or die $!;
rename $marker, $directory . $marker =~ s{.*/}{/}r or die $!;
{
    my $short_path = PostgreSQL::Test::Utils::tempdir_short() . '/link';
    symlink $directory, $short_path or die $!;
    IO::Socket::UNIX->new(Local => "$short_path/socket", Listen => 1) or die $!;
}
check_cache('the files of version 1.0');
ok(-e $marker, 'the marker of the directory store is kept');

mkdir $legacy_cache or die $!;
append_to_file("$legacy_cache/" . 'a' x 32, 'stale');
check_cache('a cache at both paths');

my $disk = File::Spec->rel2abs($node->basedir) . '/disk';
rename $cache, $disk or die $!;
for my $target ($disk, '../../disk') {
    remove_tree($cache);
    mkdir $cache or die $!;
    symlink $target, $legacy_cache or die $!;
    check_cache('a link of version 1.0, ' . ($target eq $disk ? 'absolute' : 'relative'));
}

# A file in place of its directory makes YProxy exit before it accepts a connection.
remove_tree($directory);
append_to_file($directory, '');
$node->append_conf('postgresql.conf', 'yezzey.retry_timeout = 0');

my (undef, $messages) =
  run_command([ 'sh', '-c', 'echo "$1" | postgres --single -D "$0" postgres', $node->data_dir, make_checksum_query('t') ]);
like($messages, qr/YProxy is not running/, 'a single-user server reports a proxy that cannot start');

my $log_offset = -s $node->logfile;
$node->start;
like($node->get_sql_error(make_checksum_query('t')), qr/58030.*YProxy is not running/s,
    'a multi-user server reports a proxy that cannot start');
cmp_ok(scalar(my @restarts = slurp_file($node->logfile, $log_offset) =~ /restarting YProxy/g), '<=', 15,
    'the proxy is restarted with backoff');
unlink $directory or die $!;
wait_until('YProxy runs again', sub { !$node->get_sql_error(make_checksum_query('t')) });
done_testing;
