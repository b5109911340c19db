# Creates servers for TAP tests and benchmarks. Every server is stopped when the test ends.
#
#   my $minio = Yezzey::Minio->start;
#   my $node = create_node('main', store => $minio, conf => 'yezzey.cache_size = 0');
#   $node->safe_psql('postgres', ...);
package Yezzey;

use strict;
use warnings;

use Exporter 'import';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep time);
use Yezzey::Minio;
use Yezzey::Node;

our @EXPORT = qw(create_node create_node_from_backup wait_until wait_until_equal wait_for_query);

# Creates and starts a Yezzey::Node called $name, with the extension in database postgres. %options:
#   store         a Yezzey::Minio or Yezzey::FaultProxy; by default, a new file:// directory
#   prefix        the key prefix within the bucket; $name by default
#   conf          additional lines for postgresql.conf
#   env           environment variables, which override the store's credentials; undef unsets one
#   init          arguments for init(), such as [allows_streaming => 1, has_archiving => 1]
#   start         0 leaves the node stopped, and does not create the extension
#   install_path  the server installation to use instead of the one on the PATH
sub create_node
{
    my ($name, %options) = @_;
    my $node = Yezzey::Node->new($name, install_path => $options{install_path});

    $node->init(@{ $options{init} // [] });
    $node->append_conf('postgresql.conf', "shared_preload_libraries = 'yezzey'");
    if ($options{store}) {
        $node->use_store($options{store}, $options{prefix} // $name);
    } else {
        $node->use_directory(PostgreSQL::Test::Utils::tempdir());
    }
    $node->run_sql('CREATE EXTENSION yezzey') if configure_and_start($node, %options);
    return $node;
}

# Starts a node called $name from a base backup of $source, which needs allows_streaming. Both use
# the same store. %options are conf, env, start and install_path as in create_node(), and:
#   init    arguments for init_from_backup(); by default, the node is a streaming standby
#   backup  the name of an existing backup; by default, a new one is taken
sub create_node_from_backup
{
    my ($name, $source, %options) = @_;
    my $node = Yezzey::Node->new($name, install_path => $options{install_path});

    $source->backup($name) unless $options{backup};
    $node->init_from_backup($source, $options{backup} // $name,
        @{ $options{init} // [ has_streaming => 1 ] });
    $node->set_env($source->env);
    configure_and_start($node, %options);
    return $node;
}

# Applies the conf, env and start entries of %options to $node. Returns true if it was started.
sub configure_and_start
{
    my ($node, %options) = @_;

    $node->append_conf('postgresql.conf', $options{conf}) if $options{conf};
    $node->set_env(%{ $options{env} // {} });
    return ($options{start} // 1) && $node->start;
}

# Polls $condition until it returns true. Dies with $description after the default timeout.
sub wait_until
{
    my ($description, $condition) = @_;
    my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

    until ($condition->()) {
        die "timed out waiting until $description" if time > $deadline;
        sleep 0.02;
    }
    return;
}

# Tests that $query returns $expected within the default timeout. $database defaults to postgres.
sub wait_until_equal
{
    my ($node, $query, $expected, $test_name, $database) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return ok($node->poll_query_until($database // 'postgres', $query, $expected), $test_name);
}

# Tests that the boolean $query returns true within the default timeout.
sub wait_for_query
{
    my ($node, $query, $test_name) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return wait_until_equal($node, $query, 't', $test_name);
}

1;
