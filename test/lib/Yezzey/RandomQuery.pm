# Random queries over the tables of Yezzey::RandomData, and the comparison of their results.
#
# Results may differ only where SQL leaves them unspecified: row order, which of several equal values
# represents a group, the rounding of float sums, and which of several errors is raised. Expressions
# that can fail appear only where every plan must evaluate them on the same rows.
package Yezzey::RandomQuery;

use strict;
use warnings;

use List::Util qw(all any max);
use Yezzey::RandomData;
use Yezzey::RandomExpression;

my @SETTINGS = (
    ('') x 4,
    ("SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0"),
    'SET work_mem = 64', 'SET enable_partitionwise_aggregate = on', 'SET enable_hashagg = off',
    "SET timezone = 'America/New_York'", "SET timezone = 'Asia/Kathmandu'", 'SET enable_hashjoin = off');

sub pick_depth { return pick_random(0, 0, 1, 1, 2, 3) }

sub make_expression
{
    my ($self, $class, $depth) = @_;
    return $self->{grammar}->make_expression($class, $depth // pick_depth());
}

sub make_fallible_expression
{
    my ($self, $class) = @_;
    local $self->{grammar}{may_fail} = $self->{may_fail};
    return $self->make_expression($class);
}

# Returns an output column for a group's representative value $sql of $class. An output column is
# [SQL, comparison], where comparison is "exact", "equal" (SQL equality) or "approximate".
sub make_representative
{
    my ($sql, $class) = @_;
    my $has_equal_variants = $class =~ /float|num|char|anycase|interval/ && $sql !~ /^(\w+\()?\w\.[mwc]\)?$/;
    return [ $sql, $has_equal_variants ? 'equal' : 'exact' ];
}

# Returns a WHERE clause with @conditions and random predicates, or '' if there are none.
sub make_where_clause
{
    my ($self, @conditions) = @_;

    # A skipped block raises no errors, as with an index, so a fallible filter must be the only one.
    return 'WHERE CASE WHEN t.id >= 0 THEN ' . $self->make_fallible_expression('bool') . ' END'
      if $self->{may_fail} && !@conditions && random_bool(0.3);
    push @conditions, $self->make_expression('bool') for 1 .. pick_random(0, 0, 1, 1, 1, 2);
    return @conditions ? 'WHERE ' . join ' AND ', @conditions : '';
}

# Returns an output column that can be a grouping or sort key.
sub make_key
{
    my ($self) = @_;
    my $class  = Yezzey::RandomExpression::pick_class();
    my $sql    = random_bool(0.6) ? $self->{grammar}->make_column($class) : $self->make_fallible_expression($class);

    return make_representative($sql =~ /\b[tde]\.\w/ ? $sql : $self->{grammar}->make_column($class), $class);
}

sub make_sort_keys
{
    my ($self) = @_;
    return map { $self->make_key->[0] . pick_random('', ' DESC') . pick_random('', '', ' NULLS FIRST', ' NULLS LAST') } 0 .. rand 2;
}

# Returns an output column with an aggregate call. $in_window excludes DISTINCT.
sub make_aggregate
{
    my ($self, $in_window) = @_;
    my $distinct = !$in_window && random_bool(0.15) ? 'DISTINCT ' : '';
    my $ordered_class  = pick_random(qw(smallint int int float float smallnum num date timestamp timestamptz time text char localtext));
    my $summed_class   = pick_random(qw(smallint int smallnum smallnum num));
    my $statistic   = pick_random(qw(avg var_pop var_samp stddev_pop stddev_samp));
    my $output   = pick_random(
        (sub { [ 'count(*)', 'exact' ] }) x 2,
        sub { [ "count($distinct" . $self->make_fallible_expression(Yezzey::RandomExpression::pick_class()) . ')', 'exact' ] },
        sub { [ ($in_window ? 'count(' : 'count(DISTINCT ') . $self->make_key->[0] . ')', 'exact' ] },
        (sub { make_representative(pick_random(qw(min max)) . '(' . $self->make_fallible_expression($ordered_class) . ')', $ordered_class) }) x 3,
        (sub { [ "sum($distinct" . $self->make_fallible_expression($summed_class) . ')', $distinct ? 'equal' : 'exact' ] }) x 3,
        sub { [ 'avg(' . $self->make_fallible_expression($summed_class) . ')', 'exact' ] },
        sub { [ "$statistic(" . $self->make_fallible_expression($summed_class) . ')', 'exact' ] },
        sub { [ "sum($distinct" . $self->make_expression('smallfloat') . ')', 'approximate' ] },
        sub { [ "$statistic(" . $self->make_expression('smallfloat') . ')', 'approximate' ] },
        sub { [ pick_random(qw(bool_and bool_or)) . '(' . $self->make_fallible_expression('bool') . ')', 'exact' ] },
        sub { random_bool(0.8) ? [ 'count(*)', 'exact' ] : [ 'bit_xor(' . $self->make_expression('int') . ')', 'exact' ] })->();

    $output->[0] .= ' FILTER (WHERE ' . $self->make_fallible_expression('bool') . ')' if random_bool(0.15);
    return $output;
}

# Returns the select list for the output columns @outputs, and records how to compare them.
sub make_select_list
{
    my ($self, @outputs) = @_;
    $self->{comparisons} = [ map { $_->[1] } @outputs ];
    return join ', ', map { $_->[0] } @outputs;
}

# Returns an aggregate query on $from, filtered by @conditions and random predicates.
sub make_aggregate_query
{
    my ($self, $from, @conditions) = @_;
    my @keys = map { $self->make_key } 1 .. pick_random(0, 0, 1, 1, 1, 2, 2, 3, 5);
    my $list = $self->make_select_list(@keys, map { $self->make_aggregate } 0 .. rand 4);

    return "SELECT $list FROM $from " . $self->make_where_clause(@conditions)
      . (@keys ? ' GROUP BY ' . join(', ', 1 .. @keys) : '')
      . (random_bool(0.1) ? ' HAVING count(*) > 2' : '');
}

# Returns a query for the row count and a hash of the rows of $query.
sub make_digest_query
{
    my ($self, $query) = @_;
    $self->{comparisons} = [qw(exact exact)];
    return "SELECT count(*), sum(hashtext(r::text)) FROM ($query OFFSET 0) r";
}

sub make_projection
{
    my ($self) = @_;
    return map { $self->make_fallible_expression(Yezzey::RandomExpression::pick_class()) } 0 .. rand 3;
}

sub make_join_condition
{
    my ($self, $alias) = @_;
    my $class = pick_random(qw(smallint smallint smallint int float smallnum num date text char anycase uuid));
    my @sides = map {
        local $self->{grammar}{tables} = [$_];
        random_bool(0.85) ? $self->{grammar}->make_column($class) : $self->make_expression($class, 1)
    } 't', $alias;
    local $self->{grammar}{tables} = [ pick_random([$alias], [ 't', $alias ])->@* ];

    return pick_random("t.s = $alias.id", "t.id = $alias.id", ("$sides[0] = $sides[1] AND $alias.id % 4 = 0") x 3,
        "$sides[0] = $sides[1] AND t.k = $alias.k") . (random_bool(0.3) ? ' AND ' . $self->make_expression('bool', 1) : '');
}

sub make_joins
{
    my ($self) = @_;
    my @aliases = ('d', random_bool(0.25) ? 'e' : ());
    my @joins = map { pick_random('JOIN', 'JOIN', 'LEFT JOIN', 'LEFT JOIN', 'RIGHT JOIN', 'FULL JOIN') . " d AS $_ ON " . $self->make_join_condition($_) } @aliases;

    $self->{grammar}{tables} = [ 't', 't', @aliases ];
    return "t @joins";
}

# Shapes whose plans all evaluate the same expressions on the same rows.
my %FALLIBLE_SHAPES = (
    scan     => sub { $_[0]->make_digest_query('SELECT ' . join(', ', 't.id', $_[0]->make_projection) . ' FROM t ' . $_[0]->make_where_clause) },
    summary  => sub { $_[0]->make_aggregate_query('t') },
    distinct => sub { 'SELECT DISTINCT ' . $_[0]->make_select_list(map { $_[0]->make_key } 0 .. rand 3) . ' FROM t ' . $_[0]->make_where_clause });

my %SHAPES = (
    %FALLIBLE_SHAPES,
    join      => sub { $_[0]->make_aggregate_query($_[0]->make_joins) },
    join_rows => sub {
        my $from = $_[0]->make_joins;
        $_[0]->make_digest_query('SELECT ' . join(', ', 't.id', $_[0]->make_projection) . " FROM $from " . $_[0]->make_where_clause);
    },
    semi_join => sub {
        my $class = pick_random(qw(smallint int num text date));
        my $inner = pick_random(get_column_names($class));
        $_[0]->make_aggregate_query('t', pick_random(('EXISTS', 'NOT EXISTS') x 2) . ' (SELECT FROM d WHERE ' . $_[0]->make_join_condition('d') . ')',
            random_bool(0.3) ? $_[0]->{grammar}->make_column($class) . pick_random(' IN', ' NOT IN') . " (SELECT $inner FROM d)" : ());
    },
    reverse_semi_join => sub {
        my ($self) = @_;
        'SELECT ' . $self->make_select_list([ 'count(*)', 'exact' ], [ 'sum(d.id)', 'exact' ]) . ' FROM d WHERE '
          . pick_random('EXISTS', 'NOT EXISTS') . ' (SELECT FROM t WHERE ' . $self->make_join_condition('d') . ')';
    },
    self_join => sub {
        my ($self) = @_;
        $self->{grammar}{tables} = [qw(t e)];
        $self->make_aggregate_query('t ' . pick_random('JOIN', 'LEFT JOIN', 'FULL JOIN') . ' t e ON e.id / ' . pick_random(1, 3) . ' = t.id + t.k');
    },
    union => sub {
        $_[0]->make_aggregate_query('(SELECT * FROM t ' . $_[0]->make_where_clause . ' UNION ALL SELECT * FROM ' . pick_random('t', 'd', '(TABLE d LIMIT 1000) d') . ') t');
    },
    subquery => sub { $_[0]->make_aggregate_query('(SELECT * FROM t ' . $_[0]->make_where_clause . ' OFFSET 0) t') },
    top_groups => sub {
        my ($self) = @_;
        my $list = $self->make_select_list([ 't.s', 'exact' ], [ 'sum(t.m)', 'exact' ], $self->make_aggregate);

        $self->{ordered} = 1;
        "SELECT $list FROM t " . $self->make_where_clause . ' GROUP BY 1 HAVING count(*) >= (SELECT count(*) FROM d WHERE d.id = t.s)'
          . ' ORDER BY 2 ' . pick_random('ASC', 'DESC') . ', 1 LIMIT 7';
    },
    grouping_sets => sub {
        my ($self) = @_;
        my $from = random_bool(0.3) ? $self->make_joins : 't';
        my %keys = map { $_->[0] => $_ } map { $self->make_key } 0 .. rand 3;
        my @keys = sort keys %keys;
        my $key_list  = join ', ', @keys;
        my $list = $self->make_select_list(@keys{@keys}, [ "grouping($key_list)", 'exact' ], map { $self->make_aggregate } 0 .. rand 3);
        my $sets = join ', ', map { '(' . join(', ', grep { random_bool(0.5) } @keys) . ')' } 0 .. rand 2;

        "SELECT $list FROM $from " . $self->make_where_clause . ' GROUP BY '
          . pick_random("ROLLUP ($key_list)", "CUBE ($key_list)", "GROUPING SETS ($key_list, $sets)", "$keys[0], ROLLUP ($key_list)")
          . (random_bool(0.2) ? ' HAVING count(*) > 2' : '');
    },
    lateral => sub {
        my ($self) = @_;
        my $list = $self->make_select_list([ 'd.id', 'exact' ], $self->make_aggregate);
        "SELECT d.id, a FROM d, LATERAL (SELECT $list FROM t " . $self->make_where_clause($self->make_join_condition('d')) . ') r (id, a) WHERE d.id < 6';
    },
    window => sub {
        my ($self) = @_;
        my @keys = map { $self->make_key } 1 .. pick_random(0, 1, 1, 2);
        my @second_window = random_bool(0.2) ? [ 'count(t.x) OVER (PARTITION BY t.k)', 'exact' ] : ();
        my $over = ' OVER (' . (@keys ? 'PARTITION BY ' . join ', ', map { $_->[0] } @keys : '') . ')';
        my @aggregates = map { [ $_->[0] . $over, $_->[1] ] } map { $self->make_aggregate(1) } 0 .. rand 2;

        random_bool(0.5)
          ? 'SELECT DISTINCT ' . $self->make_select_list(@keys, @aggregates) . ' FROM t ' . $self->make_where_clause
          : 'SELECT ' . $self->make_select_list([ 't.id', 'exact' ], @aggregates, @second_window) . ' FROM t ' . $self->make_where_clause;
    },
    group_top => sub {
        my ($self) = @_;
        my $groups = join ', ', map { $self->make_key->[0] } 1 .. pick_random(0, 1, 1, 1, 2);
        my $rank   = pick_random(qw(row_number rank dense_rank));
        my $order  = join ', ', $self->make_sort_keys, $rank eq 'row_number' || random_bool(0.3) ? 't.id' : ();
        my $over   = 'OVER (' . ($groups ? "PARTITION BY $groups" : '') . " ORDER BY $order)";

        return $self->make_digest_query("SELECT DISTINCT ON ($groups) t.id FROM t " . $self->make_where_clause . " ORDER BY $groups, $order, t.id")
          if $groups && random_bool(0.3);
        $self->make_digest_query("SELECT * FROM (SELECT t.id, $rank() $over AS n, " . pick_random('0', '0', "rank() $over", "count(*) $over")
          . ' FROM t ' . $self->make_where_clause . ') r WHERE ' . pick_random('n = 1', 'n <= 3', '5 > n', 'n = 2', 'n < 40'));
    },
    top => sub {
        my ($self) = @_;
        my @order = $self->make_sort_keys;

        $self->{ordered} = 1;
        'SELECT ' . $self->make_select_list(map { [ $_, 'exact' ] } 't.id', $self->make_projection) . ' FROM t ' . $self->make_where_clause
          . ' ORDER BY ' . join(', ', @order, 't.id') . ' LIMIT ' . pick_random(1, 5, 100) . pick_random('', '', ' OFFSET 3');
    });

sub new
{
    my ($class) = @_;
    my $shape = pick_random(qw(scan scan summary summary summary summary distinct join join join_rows semi_join lateral window top
      reverse_semi_join self_join union subquery top_groups top group_top grouping_sets grouping_sets));
    my $self = bless {
        grammar  => Yezzey::RandomExpression->new(parameters => pick_random(0, 0, 0, 0.5)),
        may_fail => $FALLIBLE_SHAPES{$shape} && random_bool(0.7),
        settings => pick_random(@SETTINGS)
    }, $class;

    $self->{sql} = $SHAPES{$shape}->($self);
    return $self;
}

# Returns a psql script that prints the rows, then "#" and the SQLSTATE. $prefix may be 'EXPLAIN '.
sub make_script
{
    my ($self, $prefix) = @_;
    my @arguments = @{ $self->{grammar}{arguments} };
    my $report    = "\n\\echo '#' :SQLSTATE\n";

    $prefix //= '';
    return "RESET ALL; SET search_path = :schema, public; $self->{settings};\n" . (
        @arguments
        ? 'SET plan_cache_mode = force_generic_plan; DEALLOCATE ALL;'
          . "\nPREPARE q (" . join(', ', map { $_->[1] } @arguments) . ") AS $self->{sql};\n"
          . "${prefix}EXECUTE q (" . join(', ', map { $_->[0] } @arguments) . ");$report"
        : "$prefix$self->{sql};$report");
}

# Splits @$lines into rows, normalizes the "equal" columns, and sorts the rows unless the query does.
sub canonicalize_rows
{
    my ($self, $lines) = @_;
    my @comparisons = @{ $self->{comparisons} };
    my @rows        = map { [ split /\|/, $_, -1 ] } @$lines;

    for my $column (grep { $comparisons[$_] eq 'equal' } 0 .. $#comparisons) {
        $_->[$column] = lc($_->[$column] // '') =~ s/ +$//r =~ s/^(-?\d+(?:\.\d*[1-9])?)\.?(?:(?<=\.)0+|0*)$/$1/r =~ s/^-0$/0/r
          for @rows;
    }
    return @rows if $self->{ordered};

    # Keys that differ only in letter case are now identical, so the approximate values break ties,
    # first at low precision and then at a higher one.
    my @exact = grep { $comparisons[$_] ne 'approximate' } 0 .. $#comparisons;
    my @approximate = grep { $comparisons[$_] eq 'approximate' } 0 .. $#comparisons;
    my $key   = sub {
        my $values = [ @{ $_[0] }[@approximate] ];

        join '|', map({ $_ // '' } @{ $_[0] }[@exact]),
          map { my $format = $_; map { /\d/ ? sprintf($format, $_ + 1.3e-5) : $_ } @$values } '%.3f', '%.5f';
    };
    return map { $_->[1] } sort { $a->[0] cmp $b->[0] } map { [ $key->($_), $_ ] } @rows;
}

sub is_same_value
{
    my ($left, $right, $comparison) = @_;
    $_ //= '' for $left, $right, $comparison;

    return $left eq $right
      || $comparison eq 'approximate'
      && (all { /\d/ } $left, $right)
      && abs($left - $right) <= 1e-7 * max(abs $left, 1000);
}

# Compares $expected and $actual, each [SQLSTATE, lines]. Returns the difference as text, or nothing.
sub describe_difference
{
    my ($self, $expected, $actual) = @_;
    my $states = $self->{grammar}{states};

    return "SQLSTATE $actual->[0], not $expected->[0]"
      if $expected->[0] ne $actual->[0] && any { !$states->{ $_->[0] } } $expected, $actual;
    return if "@{ $expected->[1] }" eq "@{ $actual->[1] }";
    return @{ $actual->[1] } . ' rows, not ' . @{ $expected->[1] } if @{ $expected->[1] } != @{ $actual->[1] };

    my @comparisons = @{ $self->{comparisons} };
    my @expected    = $self->canonicalize_rows($expected->[1]);
    my @actual         = $self->canonicalize_rows($actual->[1]);

    for my $row (0 .. $#expected) {
        return join('|', 'row ', @{ $actual[$row] }) . "\nnot " . join('|', '', @{ $expected[$row] })
          unless all { is_same_value($expected[$row][$_], $actual[$row][$_], $comparisons[$_]) } 0 .. $#comparisons;
    }
    return;
}

1;
