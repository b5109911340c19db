# Helpers for tests of the I/O path between a server and its store.
package Yezzey::Io;

use strict;
use warnings;

use Exporter 'import';
use IPC::Run;
use Test::More;
use Time::HiRes 'time';

our @EXPORT = qw($DATA_READ $DATA_PUT make_random_rows_query make_checksum_query create_random_table
  get_io_stat measure_io_delta start_sql measure_seconds);

# Fault proxy patterns that match reads and uploads of table data, but not control records.
our $DATA_READ = 'Range: bytes=[1-9]';
our $DATA_PUT  = '^PUT .*x-amz-meta-yezzey-token';

# Returns a query that generates about $megabytes of incompressible rows.
sub make_random_rows_query
{
    my ($megabytes) = @_;
    my $columns = join ', ', map { "hashint8extended(n, $_) AS c$_" } 1 .. 8;
    return "SELECT n, $columns FROM generate_series(1, $megabytes * 16384) AS n";
}

# Returns a query that reads every value of $relation, which has rows from make_random_rows_query().
sub make_checksum_query
{
    my ($relation) = @_;
    return "SELECT count(*), bit_xor(n # c1 # c2 # c3 # c4 # c5 # c6 # c7 # c8) FROM $relation AS random_rows";
}

# Creates the offloaded table $name on $node, with $megabytes of incompressible rows. Returns the
# expected result of make_checksum_query() for it.
sub create_random_table
{
    my ($node, $name, $megabytes) = @_;

    $node->run_sql("CREATE TABLE $name USING ao_column WITH (offload_policy = remote_always, autovacuum_enabled = off) AS "
          . make_random_rows_query($megabytes));
    return $node->run_sql(make_checksum_query('(' . make_random_rows_query($megabytes) . ')'));
}

# Returns the value of $expression over the view yezzey.stat_io of $node.
sub get_io_stat
{
    my ($node, $expression) = @_;
    return $node->run_sql("SELECT $expression FROM yezzey.stat_io");
}

# Calls $code, and returns the increase of $column in yezzey.stat_io of $node.
sub measure_io_delta
{
    my ($node, $column, $code) = @_;
    my $before = get_io_stat($node, $column);

    $code->();
    return get_io_stat($node, $column) - $before;
}

# Starts $sql in a new session of $node. Returns a function that waits for it, and returns its
# standard output and standard error.
sub start_sql
{
    my ($node, $sql) = @_;
    my $output  = '';
    my $session = IPC::Run::start([ qw(psql -XAtq --command), $sql, $node->connstr('postgres') ], '>&', \$output);

    return sub { $session->finish; return $output =~ s/\n\z//r };
}

# Calls $code, and returns the elapsed seconds.
sub measure_seconds
{
    my ($code) = @_;
    my $start_time = time;

    $code->();
    return time - $start_time;
}

1;
