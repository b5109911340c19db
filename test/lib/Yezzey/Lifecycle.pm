# Helpers for the tests of garbage collection, recovery and tiering.
package Yezzey::Lifecycle;

use strict;
use warnings;

use Exporter 'import';
use Test::More;

our @EXPORT = qw(
  $NO_MAINTENANCE_CONF make_rows_query make_offloaded_table_sql mirror_to_reference get_object_keys
  list_data_objects collect_garbage release_pins wait_for_maintenance_cycle check_retention_reason
  check_store_matches_catalog pause_at_fault_point);

# Settings that disable background maintenance, autovacuum, the cache and garbage retention.
our $NO_MAINTENANCE_CONF = <<'END';
yezzey.maintenance_interval = 0
yezzey.gc_retention = 0
yezzey.cache_size = 0
yezzey.retry_timeout = 2s
autovacuum = off
client_min_messages = warning
END

# Returns a parenthesized query for the rows (k, v), with k from $first_key to $last_key.
sub make_rows_query
{
    my ($first_key, $last_key) = @_;
    return "(SELECT k, md5(k::text) AS v FROM generate_series($first_key, $last_key) AS k)";
}

# Returns SQL that creates the table $name with 5,000 rows in one object.
sub make_offloaded_table_sql
{
    my ($name) = @_;
    return "CREATE TABLE $name (k int, v text) USING ao_column WITH (offload_policy = remote_always);"
      . "INSERT INTO $name " . make_rows_query(1, 5000) . ';';
}

# Returns $statement once for table t and once for the heap table "reference", with each name in
# place of %. A statement without % is returned once.
sub mirror_to_reference
{
    my ($statement) = @_;
    return $statement =~ /%/ ? join '', map { $statement =~ s/%/$_/r . ';' } qw(t reference) : "$statement;";
}

# Returns the sorted object keys of $table on $node, prefix included. $database defaults to postgres.
sub get_object_keys
{
    my ($node, $table, $database) = @_;
    my @keys = sort split /\n/, $node->safe_psql($database // 'postgres',
        "SELECT external_storage_filepath
         FROM yezzey_relation_describe_external_storage_structure('$table')");
    return @keys;
}

# Returns the sorted keys of the data objects under $prefix in $minio.
sub list_data_objects
{
    my ($minio, $prefix) = @_;
    return grep { /\.yz1$/ } $minio->list_keys("$prefix/");
}

# Runs garbage collection on $node, and returns the object counts as "deleted|kept".
sub collect_garbage
{
    my ($node) = @_;
    return $node->run_sql('SELECT count(*) FILTER (WHERE deleted), count(*) FILTER (WHERE NOT deleted)
                           FROM yezzey_vacuum_garbage(true)');
}

# Releases every pin in the prefix of $node.
sub release_pins
{
    my ($node) = @_;
    return $node->run_sql('SELECT yezzey_release_pin(server) FROM yezzey.pins');
}

# Commits a write in database postgres, and waits until a maintenance worker exits. $node needs
# log_min_messages = debug1.
sub wait_for_maintenance_cycle
{
    my ($node) = @_;
    my $log_offset = -s $node->logfile;

    $node->run_sql('CREATE TABLE write_activity (); DROP TABLE write_activity');
    $node->wait_for_log(qr/"yezzey maintenance" .*exit code 0/, $log_offset);
    return;
}

# Tests that collection on $node finds garbage, and retains all of it for a reason that matches the
# regular expression $reason.
sub check_retention_reason
{
    my ($node, $reason, $name) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return like($node->run_sql('SELECT deleted, reason FROM yezzey_vacuum_garbage(true)') . "\n",
        qr/\A(f\|.*$reason.*\n)+\z/, $name);
}

# Tests that $prefix in $minio has exactly the data objects that database postgres of $node
# references, and that no multipart upload is unfinished.
sub check_store_matches_catalog
{
    my ($node, $minio, $prefix, $name) = @_;
    my @referenced = sort split /\n/,
      $node->run_sql("SELECT DISTINCT '$prefix/' || path FROM yezzey.chunk WHERE driver = 'remote'");

    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return is_deeply([ list_data_objects($minio, $prefix), $minio->list_uploads ], \@referenced, $name);
}

# Runs $statement on $node until it blocks at the fault point $point. Returns a function that resumes
# it and returns its output.
sub pause_at_fault_point
{
    my ($node, $point, $statement) = @_;
    my $lock_holder = $node->background_psql('postgres');
    my $session     = $node->background_psql('postgres');

    $lock_holder->query_safe('SELECT pg_advisory_lock(7979)');
    $session->query_until(qr/started/,
        "SET yezzey.debug_fault = '$point:wait';\n\\echo started\n$statement;\n");
    $node->poll_query_until('postgres',
        "SELECT count(*) > 0 FROM pg_locks WHERE objid = 7979 AND NOT granted")
      or die "no session reached fault point $point";
    return sub {
        $lock_holder->quit;
        my $output = $session->query('');
        $session->quit;
        return $output;
    };
}

1;
