# ON CONFLICT DO SELECT of PostgreSQL 19, with a concurrent writer, waits, returns and locks as on heap.
use strict;
use warnings;

use File::Basename;
use IPC::Run;
use Test::More;
use Yezzey;

my $node = create_node('main', conf => 'client_min_messages = warning');

plan skip_all => 'needs PostgreSQL 19' if $node->run_sql('SHOW server_version_num') < 190000;

my %writes = (
    insert => 'INSERT INTO t VALUES (3, 30)',
    update => 'UPDATE t SET v = 11 WHERE k = 1',
    rekey  => 'UPDATE t SET k = 3 WHERE k = 1',
    delete => 'DELETE FROM t WHERE k = 1',
    share  => 'SELECT v FROM t WHERE k = 1 FOR SHARE');
my %lock_clauses = (no_lock => '', key_share => 'FOR KEY SHARE', exclusive => 'FOR UPDATE');
my @permutations;

for my $write (sort keys %writes) {
    for my $select (sort keys %lock_clauses) {
        push @permutations, "read_committed $write $select commit finish", "read_committed $write $select rollback finish",
          "repeatable_read $write $select commit finish", "read_committed $select $write finish commit";
    }
}

# Returns the isolation tester's output for a table of access method $method.
sub run_permutations
{
    my ($method) = @_;
    my $offload  = $method eq 'heap' ? '' : q{setup { DO $$ BEGIN PERFORM yezzey_offload_relation('t'); END $$ }};
    my $spec     = join "\n",
      "setup { CREATE TABLE t (k int PRIMARY KEY, v int) USING $method; INSERT INTO t VALUES (1, 10), (2, 20) }",
      $offload, 'teardown { DROP TABLE t }',
      'session writer', 'setup { BEGIN }', (map { "step $_ { $writes{$_} }" } sort keys %writes),
      'step commit { COMMIT }', 'step rollback { ROLLBACK }',
      'session selector', 'step read_committed { BEGIN }', 'step repeatable_read { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 }',
      (map { "step $_ { INSERT INTO t VALUES (1, 0), (3, 0) ON CONFLICT (k) DO SELECT $lock_clauses{$_} RETURNING * }" }
          sort keys %lock_clauses),
      'step finish { COMMIT }', map { "permutation $_\n" } @permutations;

    IPC::Run::run([ dirname($ENV{PG_ISOLATION_REGRESS}) . '/isolationtester', $node->connstr('postgres') ],
        '<', \$spec, '>&', \my $output) or die "isolationtester failed on $method";
    return [ split /^starting permutation: /m, $output ];
}

my $expected = run_permutations('heap');

is($#$expected, scalar @permutations, 'every permutation runs on heap');
ok((grep { /<waiting/ } @$expected) && (grep { /could not serialize/ } @$expected),
    'some permutations wait, and some fail');
is_deeply(run_permutations($_), $expected, "$_ behaves like heap") for qw(ao_column ao_row);

done_testing;
