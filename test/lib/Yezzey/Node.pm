# A PostgreSQL::Test::Cluster with its own environment variables, and SQL helper methods.
package Yezzey::Node;

use strict;
use warnings;

use parent 'PostgreSQL::Test::Cluster';
use Test::More;

# Sets the environment variables %variables for the server's next start. A value of undef unsets one.
sub set_env
{
    my ($self, %variables) = @_;
    $self->{yezzey_env} = { $self->env, %variables };
    return;
}

# Returns the variables that set_env() has set.
sub env
{
    my ($self) = @_;
    return %{ $self->{yezzey_env} // {} };
}

# Overrides the environment in which the base class runs every program.
sub _get_env
{
    my ($self, @overrides) = @_;
    return $self->SUPER::_get_env($self->env, @overrides);
}

# Selects the installation $install_path for the next start; undef selects the one on the PATH.
sub set_install_path
{
    my ($self, $install_path) = @_;
    $self->{_install_path} = $install_path;
    return;
}

# Returns an absolute path, because the server runs archive_command in its data directory.
sub archive_dir
{
    my ($self) = @_;
    return File::Spec->rel2abs($self->SUPER::archive_dir);
}

# Stores objects under $prefix in $store, a Yezzey::Minio or Yezzey::FaultProxy, from the next start.
sub use_store
{
    my ($self, $store, $prefix) = @_;
    $self->append_conf('postgresql.conf', $store->make_conf($prefix));
    $self->set_env($store->credentials);
    return;
}

# Stores objects in $directory, from the next start.
sub use_directory
{
    my ($self, $directory) = @_;
    $self->{yezzey_directory} = File::Spec->rel2abs($directory);
    $self->append_conf('postgresql.conf', "yezzey.storage_url = 'file://$self->{yezzey_directory}'");
    return;
}

# Returns the directory that use_directory() has set.
sub store_directory
{
    my ($self) = @_;
    return $self->{yezzey_directory};
}

# Runs $sql in database postgres and returns its output. Dies on an error.
sub run_sql
{
    my ($self, $sql) = @_;
    return $self->safe_psql('postgres', $sql);
}

# Runs $sql in database postgres. Returns its verbose error messages, or '' if it succeeds.
sub get_sql_error
{
    my ($self, $sql) = @_;
    my ($status, undef, $messages) = $self->psql('postgres', "\\set VERBOSITY verbose\n$sql");
    return $status ? $messages : '';
}

# Applies %settings with ALTER SYSTEM, and returns once new sessions use them.
sub alter_system
{
    my ($self, %settings) = @_;
    my $previous_load_time = $self->run_sql('SELECT pg_conf_load_time()');

    $self->run_sql(join '', map { "ALTER SYSTEM SET $_ = '$settings{$_}';" } sort keys %settings);
    $self->reload;
    $self->poll_query_until('postgres', "SELECT pg_conf_load_time() > '$previous_load_time'")
      or die 'the server did not reload';
    return;
}

# Tests that $actual and $expected, each a table or a parenthesized query, have the same rows.
sub check_same_rows
{
    my ($self, $actual, $expected, $test_name) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return is($self->get_digest($actual), $self->get_digest($expected), $test_name);
}

# Returns the row count and an order-independent hash of $relation, a table or a parenthesized query.
sub get_digest
{
    my ($self, $relation) = @_;
    return $self->run_sql(
        "SELECT count(*), sum(hashtextextended(whole_row::text, 0)) FROM $relation AS whole_row");
}

1;
