# Extracts the examples from the manual, so that tests can run them.
package Yezzey::DocExamples;

use strict;
use warnings;

use Exporter 'import';
use PostgreSQL::Test::Utils;

our @EXPORT = qw(get_code_blocks get_sql_blocks);

# Returns the fenced $language blocks of the file $page, or only of its "##" section $heading if that
# is given. Dies if there are none.
sub get_code_blocks
{
    my ($language, $page, $heading) = @_;
    my $text = slurp_file($page);

    ($text) = $text =~ /^## \Q$heading\E\n(.*?)(?=^## |\z)/ms or die "$page has no \"$heading\"" if $heading;
    my @blocks = $text =~ /^```$language\n(.*?)^```$/msg or die "$page has no $language";
    return @blocks;
}

# Calls get_code_blocks() for SQL, with the arguments $page and $heading.
sub get_sql_blocks { return get_code_blocks('sql', @_) }

1;
