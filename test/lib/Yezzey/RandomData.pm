# Generates random tables for differential query testing. All randomness comes from rand(), so
# srand() makes it reproducible.
#
# Schemas "ao" and "heap" get the same rows in "t" and in the smaller "d". Each batch of rows uses a
# new value distribution for each column, so that blocks differ in encoding, bounds and nulls.
package Yezzey::RandomData;

use strict;
use warnings;

use Exporter 'import';
use POSIX 'strftime';

our @EXPORT = qw(pick_random random_bool get_column_names make_random_literal make_random_tables_sql);

# Returns one of the arguments at random.
sub pick_random   { return $_[ rand @_ ] }

# Returns true with the probability given as the argument.
sub random_bool { return rand() < $_[0] }

my @WORDS = ('', qw(a A ab aB abc b Zoo zebra 10 9 50% a_b é É straße 日本), ' ', 'a ', 'a b',
    'a prefix longer than sixteen bytes, one', 'a prefix longer than sixteen bytes, two');

sub format_time
{
    my ($format, $offset_seconds) = @_;
    return strftime $format, gmtime 1_615_500_000 + $offset_seconds;
}

sub make_word
{
    my ($number) = @_;
    return $WORDS[ $number % @WORDS ] . (abs $number < 2 * @WORDS ? '' : $number);
}

my @FLOAT_EDGES = qw(NaN Infinity -Infinity -0 0 0.5 1.5 2.5 -0.5 16777217);
my @TIME_EDGES = ('infinity', '-infinity', '4713-01-01 BC', '0001-12-31 23:59:59.999999 BC', '2000-01-01',
    '1999-12-31 23:59:59.5', '2020-02-29 12:00', '2021-11-07 01:30', '2021-01-03', '294276-12-30');

# Each column has a name, a class in the expression grammar, an SQL type, a function from an integer
# to a value, and edge values. Arithmetic cannot overflow on the edge values of the "small" classes.
my @COLUMNS = map { +{ name => $_->[0], class => $_->[1], type => $_->[2], value => $_->[3], edges => $_->[4] } } (
    [ k  => 'smallint',   'int4',          sub { $_[0] % 12 },       [ 0, -1 ] ],
    [ s  => 'smallint',   'int2',          sub { $_[0] % 170 - 20 }, [ 0, -1 ] ],
    [ q  => 'smallint',   'int8',          sub { $_[0] % 1000 * 5 }, [ 0, -1 ] ],
    [ i2 => 'int',        'int2',          sub { $_[0] % 30000 },    [qw(-32768 32767 0 -1 255 256)] ],
    [ i4 => 'int',        'int4',          sub { $_[0] },            [qw(-2147483648 2147483647 0 -1 65536)] ],
    [ i8 => 'int',        'int8',          sub { $_[0] * 1_000_003 },
        [qw(-9223372036854775808 9223372036854775807 0 -1 4294967296 9007199254740993)] ],
    [ p  => 'smallfloat', 'float8',        sub { $_[0] % 5000 / 100 }, [qw(-0 0 NaN Infinity 0.30000000000000004)] ],
    [ f4 => 'float',      'float4',        sub { $_[0] / 10 },       [ @FLOAT_EDGES, qw(3.4e38 1e-45) ] ],
    [ f8 => 'float',      'float8',        sub { $_[0] / 4 },        [ @FLOAT_EDGES, qw(1.7e308 5e-324 9.3e18) ] ],
    [ m  => 'smallnum',   'numeric(12,2)', sub { $_[0] % 90000 / 20 }, [qw(0 -0.01 0.5 -2.5)] ],
    [ w  => 'num',        'numeric(22,4)', sub { $_[0] * 1_000_003 / 8 },
        [qw(922337203685477.5807 -922337203685477.5807 922337203685477.5808 NaN 0)] ],
    [ n  => 'num',        'numeric',       sub { $_[0] / 2 },
        [qw(NaN Infinity -Infinity 0 0.00 1 1.0 1.000 1e-30 1e40 -9223372036854775808 0.1234567890123456789)] ],
    [ da => 'date',       'date',          sub { format_time('%Y-%m-%d', $_[0] % 9000 * 86400) }, \@TIME_EDGES ],
    [ ts => 'timestamp',  'timestamp',     sub { format_time('%Y-%m-%d %H:%M:%S', $_[0] * 1801) }, \@TIME_EDGES ],
    [ tz => 'timestamptz', 'timestamptz',  sub { format_time('%Y-%m-%d %H:%M:%S+00', $_[0] * 1800) }, \@TIME_EDGES ],
    [ ti => 'time',       'time',          sub { format_time('%H:%M:%S', $_[0] * 61) }, [qw(00:00 24:00 23:59:59.999999)] ],
    [ iv => 'interval',   'interval',      sub { "$_[0] minutes" },  [ '0', '1 year 1 second', '-3 days 1 second' ] ],
    [ b  => 'bool',       'bool',          sub { $_[0] % 3 ? 't' : 'f' }, [qw(t f)] ],
    [ x  => 'text',       'text',          \&make_word,                   \@WORDS ],
    [ v  => 'text',       'varchar(60)',   sub { make_word($_[0] % 40) }, \@WORDS ],
    [ c  => 'char',       'char(4)',       sub { substr $_[0] % 500, 0, 3 }, [ '', 'a', 'a b', 'A', 'é', 'abcd' ] ],
    [ xl => 'localtext',  'text COLLATE linguistic', \&make_word,         \@WORDS ],
    [ xi => 'anycase',    'text COLLATE anycase', sub { (qw(a A ab aB AB b c))[ $_[0] % 7 ] }, [qw(a B)] ],
    [ u  => 'uuid',       'uuid',          sub { sprintf '%08x%024x', $_[0] % 7 * 0x24000000, abs $_[0] },
        [ '0' x 32, 'f' x 32 ] ]);

my %COLUMNS_BY_CLASS;
push @{ $COLUMNS_BY_CLASS{ $_->{class} } }, $_ for @COLUMNS;

# Returns the names of the columns whose class is the argument.
sub get_column_names { return map { $_->{name} } @{ $COLUMNS_BY_CLASS{ $_[0] } // [] } }

# Returns a literal that is likely to occur in a column of $class, and its SQL type.
sub make_random_literal
{
    my ($class) = @_;
    my $column = pick_random(@{ $COLUMNS_BY_CLASS{$class} });
    my $value  = random_bool(0.25) ? pick_random(@{ $column->{edges} }) : $column->{value}->(int(rand pick_random(5, 60, 400)) - 2);

    return (random_bool(0.01) ? 'NULL' : "'$value'", $column->{type} =~ s/ COLLATE.*//r);
}

# Returns a function that maps a row's index in its batch to a value of $column, in COPY's format.
sub make_value_generator
{
    my ($column) = @_;
    my $start    = int(rand pick_random(5, 60, 400)) - 2;
    my $range    = pick_random(2, 5, 40, 300, 100_000);
    my $run_length      = pick_random(1, 3, 50);
    my $null_fraction    = pick_random((0) x 8, 0.02, 0.02, 0.3, 0.95, 1);
    my $edge_fraction    = pick_random((0) x 4, 0.01, 0.3);
    my $number   = pick_random(sub { $start }, sub { $start + int($_[0] / $run_length) }, sub { $start - int($_[0] / $run_length) },
        (sub { $start + int rand $range }) x 4, sub { random_bool(0.97) ? $start : int rand $range });

    return sub {
        return '\N' if $null_fraction && random_bool($null_fraction);
        return pick_random(@{ $column->{edges} }) if $edge_fraction && random_bool($edge_fraction);
        return $column->{value}->($number->($_[0]));
    };
}

# Returns SQL that adds $row_count rows, with ids from $first_id, to $table in both schemas. $partition_key is the
# partition key, or undef for random ones.
sub make_insert_sql
{
    my ($table, $first_id, $row_count, $partition_key) = @_;
    my @generators = map { make_value_generator($_) } @COLUMNS;
    my $rows     = '';

    for my $row (0 .. $row_count - 1) {
        $rows .= join("\t", $first_id + $row, $partition_key // int rand 5, map { $_->($row) } @generators) . "\n";
    }
    return "COPY heap.$table FROM stdin;\n$rows\\.\n"
      . "INSERT INTO ao.$table SELECT * FROM heap.$table WHERE id >= $first_id ORDER BY id;\n";
}

# Returns the SQL given as the argument once for each schema.
sub repeat_for_schemas { return join '', map { "SET search_path = $_, public; $_[0];\n" } qw(heap ao) }

# Returns random USING and WITH clauses. ao_row and heap are possible only if the argument is true.
sub make_storage_clause
{
    return pick_random(('USING ao_column') x 3, ("USING ao_column WITH (bloom_columns = 'i2,i8,f4,f8,m,n,x,c,xi,iv,u,da')") x 2,
        'USING ao_column WITH (offload_policy = remote_always)', $_[0] ? ('USING ao_row', 'USING heap') : ());
}

sub make_ddl
{
    my ($is_partitioned) = @_;
    my $columns = join ', ', 'id int4', 'part int4', map { "$_->{name} $_->{type}" } @COLUMNS;
    my $sql     = <<"END";
SET client_min_messages = warning;
DROP SCHEMA IF EXISTS heap, ao CASCADE;
CREATE SCHEMA heap;
CREATE SCHEMA ao;
DO \$\$ BEGIN
    CREATE COLLATION IF NOT EXISTS linguistic (provider = icu, locale = 'en');
    CREATE COLLATION IF NOT EXISTS anycase (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
EXCEPTION WHEN feature_not_supported THEN
    CREATE COLLATION IF NOT EXISTS linguistic FROM "C";
    CREATE COLLATION IF NOT EXISTS anycase FROM "C";
END \$\$;
CREATE TABLE heap.d ($columns);
CREATE TABLE ao.d ($columns) @{[ pick_random('USING heap', make_storage_clause(1)) ]};
END

    return $sql . "CREATE TABLE heap.t ($columns);\nCREATE TABLE ao.t ($columns) @{[ make_storage_clause(0) ]};\n"
      unless $is_partitioned;
    $sql .= repeat_for_schemas("CREATE TABLE t ($columns) PARTITION BY LIST (part)");
    for my $partition_key (0 .. 4) {
        $sql .= "CREATE TABLE heap.t$partition_key PARTITION OF heap.t FOR VALUES IN ($partition_key);\n"
          . "CREATE TABLE ao.t$partition_key PARTITION OF ao.t FOR VALUES IN ($partition_key) @{[ make_storage_clause($partition_key > 1) ]};\n";
    }
    return $sql;
}

# Returns SQL that recreates the tables, with about $target_row_count rows in "t".
sub make_random_tables_sql
{
    my ($target_row_count) = @_;
    my $is_partitioned = random_bool(0.6);
    my $sql         = make_ddl($is_partitioned);
    my $next_id     = 0;

    for my $partition_key (0 .. 3) {
        my $row_count = 1 + int($target_row_count * pick_random(0.05, 0.25, 0.45));

        $sql .= make_insert_sql('t', $next_id, $row_count, $partition_key);
        $next_id += $row_count;
    }
    $sql .= make_insert_sql('d', 20 * $_, 20) for 0 .. 2;

    # Compaction moves the small batches from the delta store into blocks.
    $sql .= "SELECT yezzey_compact('ao.t');\n";
    if (random_bool(0.6)) {
        $sql .= repeat_for_schemas('DELETE FROM t WHERE id % ' . pick_random(3, 50) . ' = 1 AND part IN (0, 2)');
        $sql .= repeat_for_schemas('UPDATE t SET k = k + 1, x = v WHERE id % 97 = 5');
        $sql .= make_insert_sql('t', $next_id, 30);
    }
    $sql .= repeat_for_schemas('ALTER TABLE t DROP COLUMN q, ADD COLUMN q int8 DEFAULT 15') if random_bool(0.1);
    return $sql . (random_bool(0.85) ? repeat_for_schemas('ANALYZE t, d') : '') . "RESET ALL;\n";
}

1;
