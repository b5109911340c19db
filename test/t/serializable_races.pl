# SERIALIZABLE detects write skew even if one transaction's read of a row overlaps the other's delete.
use strict;
use warnings;

use Test::More;
use Yezzey;
use Yezzey::Lifecycle;

my $node = create_node('main', conf => <<"END");
$NO_MAINTENANCE_CONF
default_transaction_isolation = serializable
enable_seqscan = off
yezzey.enable_scan = off
END

# Each transaction reads a row that the other deletes. The race is on the row of t.
my $read_t   = 'SELECT v FROM t WHERE k = 1';
my $delete_t = 'DELETE FROM t WHERE k = 1';

# Runs $concurrent_statement while $paused_statement is blocked at the fault point $point, in another
# transaction. Returns how many of the two transactions committed.
sub count_commits_in_race
{
    my ($point, $paused_statement, $concurrent_statement) = @_;
    my %statement_on_u = ($read_t => 'DELETE FROM u', $delete_t => 'TABLE u');
    my ($lock_holder, $paused_session, $concurrent_session) = map { $node->background_psql('postgres', on_error_stop => 0) } 1 .. 3;

    $node->run_sql('DROP TABLE IF EXISTS t, u; CREATE TABLE u AS SELECT 1 AS n;
                    CREATE TABLE t USING ao_column AS ' . make_rows_query(1, 5000) . '; CREATE INDEX ON t (k)');
    $lock_holder->query_safe('SELECT pg_advisory_lock(7979)');
    $concurrent_session->query_safe("BEGIN; $statement_on_u{$concurrent_statement}");
    $paused_session->query_safe("BEGIN; $statement_on_u{$paused_statement}; SET yezzey.debug_fault = '$point:wait'");
    $paused_session->query_until(qr/started/, "\\echo started\n$paused_statement;\n");
    $node->poll_query_until('postgres', 'SELECT count(*) > 0 FROM pg_locks WHERE objid = 7979 AND NOT granted')
      or die "no session reached fault point $point";
    $concurrent_session->query($concurrent_statement);
    $lock_holder->quit;
    $paused_session->query('');
    $_->query('COMMIT') for $concurrent_session, $paused_session;
    $_->quit for $concurrent_session, $paused_session;
    return $node->run_sql('SELECT (NOT EXISTS (TABLE u))::int + (NOT EXISTS (SELECT FROM t WHERE k = 1))::int');
}

is(count_commits_in_race('before-predicate-lock', $read_t, $delete_t), 1,
    "only one commits if the delete precedes the reader's predicate lock");
is(count_commits_in_race('before-tombstone-insert', $delete_t, $read_t), 1,
    "only one commits if the read precedes the deleter's tombstone");

done_testing;
