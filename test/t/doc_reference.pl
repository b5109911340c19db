# The reference names everything that users can call, read or set, and its examples run.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use Yezzey;
use Yezzey::DocExamples;

my $node      = create_node('main');
my $reference = slurp_file('docs/reference.md');
my %names     = (
    function => q{SELECT DISTINCT proname FROM pg_proc WHERE proname LIKE 'yezzey\_%'},
    view     => q{SELECT viewname FROM pg_views WHERE schemaname = 'yezzey'},
    setting  => q{SELECT substr(name, 8) FROM pg_settings WHERE name LIKE 'yezzey.%'});

for my $kind (sort keys %names) {
    my @names = split /\n/, $node->run_sql($names{$kind}) or die "there is no $kind";
    is(join(' ', grep { $reference !~ /`\Q$_\E[`(]/ } @names), '', "the reference has every $kind");
}
is($node->get_sql_error(join '', get_sql_blocks($_)), '',
    "the examples in $_ run") for qw(docs/reference.md docs/migrating.md);

done_testing;
