# The released version 1.0, for tests of the upgrade from it. scripts/run-suite builds it for each
# test that uses this module.
package Yezzey::Release;

use strict;
use warnings;

use Exporter 'import';
use File::Find;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT = qw(get_release_server get_current_server find_extension_files install_current_files);

# Returns the install_path of a server with version 1.0. Skips the whole test if there is none.
sub get_release_server
{
    my $install_path = "$ENV{YEZZEY_SANDBOX}/release-server";

    plan skip_all => 'version 1.0 needs its commit in the history of this source tree, and PostgreSQL 18 or earlier'
      unless -d $install_path;
    return $install_path;
}

# Returns the install_path of the server with the version under test.
sub get_current_server { return "$ENV{YEZZEY_SANDBOX}/server" }

# Returns the library, proxy, control file and scripts under $install_path, as relative paths.
sub find_extension_files
{
    my ($install_path) = @_;
    my @files;

    find(sub { push @files, $File::Find::name =~ s{^\Q$install_path/}{}r if /^(yezzey[.-]|yproxy$)/ && -f }, $install_path);
    return @files;
}

# Replaces the files of version 1.0 as a package manager does: a running server keeps its library.
sub install_current_files
{
    system_or_bail('cp', '--remove-destination', get_current_server() . "/$_", get_release_server() . "/$_")
      for find_extension_files(get_current_server());
    return;
}

1;
