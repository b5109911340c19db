/*
 * Usage: differential_client SEED ao|heap
 *
 * One client of test/t/differential.pl. It runs random statements on append-optimized tables and
 * their heap reference tables until the server shuts down, then prints its counters. It exits with
 * 1 if two results differ.
 *
 * All clients write to the same table of a pair first: the kind named on the command line. If the
 * first table allows a change, the second must allow it too, with the same result, because the row
 * locks on the first exclude concurrent writers. So "ao" detects conflicts that the extension
 * misses, and "heap" detects conflicts that it reports spuriously.
 *
 * main() loops over random transactions, maintenance commands and temporary indexes. A transaction
 * consists of random steps (run_random_step), some of them nested in savepoints.
 */
#include <assert.h>
#include <libpq-fe.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ARRAY_LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define RANDOM_ELEMENT(array) ((array)[get_random_below(ARRAY_LENGTH(array))])

constexpr int MAX_KEY = 6000;
constexpr int BULK_ROW_COUNT = 4500;
constexpr int HOT_KEY_COUNT = 30;

/* SQLSTATEs. Adjacent literals concatenate into a list. */
#define DEADLOCK "40P01 "
#define SERIALIZATION_FAILURE "40001 "
#define UNIQUE_VIOLATION "23505 "
#define CANCELED "57014 "
#define SHUTDOWN "57P01 57P02 57P03 "

typedef struct TablePair {
    const char *ao_table;
    const char *heap_table;
    const char *leaf; /* `ao_table`, or one of its partitions */
    bool has_key;
} TablePair;

static const TablePair pairs[] = {
    {"by_column", "by_column_reference", "by_column", true},
    {"by_row", "by_row_reference", "by_row", true},
    {"partitioned", "partitioned_reference", "partitioned_high", true},
    {"unlogged", "unlogged_reference", "unlogged", true},
    {"keyless", "keyless_reference", "keyless", false},
};

typedef enum Isolation {
    READ_COMMITTED,
    REPEATABLE_READ,
    SERIALIZABLE
} Isolation;

/*
 * In statement templates, $T is the table, $R a condition for the random key range from $A to $B,
 * and $N a random number. $K restricts the second table to the rows that were changed in the first,
 * because the second statement may have a newer snapshot.
 */
typedef struct Change {
    const char *sql; /* returns each row's previous key, and a value to compare */
    bool needs_key;
} Change;

#define NEW_VALUES "k, $N + k % 7, nullif(repeat(md5(($N + k % 50)::text), abs(k) % 3), '')"
#define INSERT_MISSING                                                                             \
    "INSERT INTO $T AS t (k, n, v) SELECT " NEW_VALUES " FROM (SELECT generate_series($A, $B) "    \
    "EXCEPT SELECT k FROM $T WHERE $R) s (k) WHERE $K ORDER BY k RETURNING k, t::text"

static const Change changes[] = {
    {INSERT_MISSING},
    {INSERT_MISSING},
    {INSERT_MISSING},
    {"INSERT INTO $T AS t (k, n, v) SELECT " NEW_VALUES " FROM generate_series($A, $B) k"
     " ON CONFLICT (k) DO UPDATE SET n = t.n + 1, v = excluded.v RETURNING k, t::text",
     true},
    {"UPDATE $T t SET n = n + 1 WHERE $R AND $K RETURNING k, t::text"},
    {"UPDATE $T t SET n = $N, v = md5(v) WHERE $R AND n % 3 = 0 AND $K RETURNING k, t::text"},
    {"UPDATE $T t SET v = repeat(md5(n::text), 500) WHERE k = $A AND $K RETURNING k, t::text"},
    {"UPDATE $T t SET k = -k WHERE $R AND $K RETURNING -k, t::text"},
    {"DELETE FROM $T t WHERE $R AND $K RETURNING k, t::text"},
    {"DELETE FROM $T t WHERE $R AND n % 4 = 0 AND $K RETURNING k, t::text"},
    {"SELECT k, t::text FROM $T t WHERE $R AND $K FOR UPDATE"},
    {"SELECT k, t::text FROM $T t WHERE $R AND $K FOR SHARE"},
    {"SELECT k, '' FROM $T t WHERE $R AND $K FOR KEY SHARE"},
};

static const char *const merge_statement =
    "MERGE INTO $T t USING generate_series($A, $B) g ON k = g AND $R "
    "WHEN MATCHED AND n % 5 = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET n = n + 2 "
    "WHEN NOT MATCHED THEN INSERT (k, n) VALUES (g, $N)";

static const char *const queries[] = {
    "SELECT count(*), sum(hashtext(t::text)) FROM $T t",
    "SELECT count(*), sum(hashtext(t::text)) FROM $T t WHERE $R",
    "SELECT count(*), sum(hashtext(t::text)) FROM $T t WHERE $R",
    "SELECT count(*), sum(k), sum(n), count(v) FROM $T",
    "SELECT count(*), sum(k), max(v) FROM $T WHERE n BETWEEN $N AND $N + 20",
    "SELECT count(*), sum(k) FROM $T WHERE $R",
    "SELECT count(*), sum(k) FROM $T WHERE k > 0",
};

static const char *const settings[] = {
    "enable_seqscan = off",         "enable_indexscan = off",
    "enable_bitmapscan = off",      "yezzey.enable_scan = off",
    "yezzey.enable_vector = off",   "yezzey.delta_threshold = 0",
    "yezzey.delta_threshold = 50",  "yezzey.write_buffer_size = 64",
    "yezzey.block_cache_size = 64", "max_parallel_workers_per_gather = 2",
};

/* Run on both tables, because a rewrite hides rows from older snapshots. */
static const char *const ddl_statements[] = {
    "ALTER TABLE $T ADD IF NOT EXISTS extra int DEFAULT $N",
    "ALTER TABLE $T DROP IF EXISTS extra",
    "ALTER TABLE $T ALTER n TYPE bigint USING n + 1",
    "ALTER TABLE $T ALTER n TYPE int USING n + 1",
    "TRUNCATE $T",
};

/* These and the maintenance statements run only on the append-optimized table. */
static const char *const move_statements[] = {
    "SELECT yezzey_compact('$T')",
    "SELECT yezzey_compact('$T')",
    "SELECT yezzey_compact('$T')",
    "SELECT yezzey_offload_relation('$T')",
    "SELECT yezzey_load_relation('$T')",
    "SELECT yezzey_load_relation('$T')",
    "SELECT yezzey_define_offload_policy('$T', 'cache_writes')",
};

static const char *const maintenance_statements[] = {
    "VACUUM $T",
    "VACUUM $T",
    "VACUUM (INDEX_CLEANUP on, ANALYZE) $T",
    "VACUUM FULL $T",
    "REINDEX TABLE $T",
    "VACUUM yezzey.delta, yezzey.row_mark, yezzey.stripe, yezzey.stripe_column, yezzey.chunk",
    "SELECT count(*) FROM yezzey_vacuum_garbage(true)",
};

typedef enum Counter {
    COMMITS,
    ROLLBACKS,
    CHANGES,
    READS,
    SAVEPOINTS,
    CONFLICTS,
    DDL_STATEMENTS,
    MOVES,
    MAINTENANCE_STATEMENTS,
    COUNTER_COUNT
} Counter;

static const char *const counter_names[COUNTER_COUNT] = {
    "commits",        "rollbacks",  "changes",
    "reads",          "savepoints", "conflicts",
    "ddl_statements", "moves",      "maintenance_statements"};
static long counters[COUNTER_COUNT];

static PGconn *connection;
static const char *seed;
static bool is_ao_first;

/* The values of $A, $B and $N for the current statement. */
static int low_key, high_key, random_number;

/* Returns a random integer from 0 to `limit` - 1. */
static int get_random_below(int limit)
{
    assert(limit > 0);
    return (int)(lrand48() % limit);
}

[[noreturn]] static void exit_with_counters(int status)
{
    for (int i = 0; i < COUNTER_COUNT; i++)
        printf("%s=%ld\n", counter_names[i], counters[i]);
    exit(status);
}

[[noreturn]] static void report_failure(const char *sql, const char *problem)
{
    fprintf(stderr, "seed %s, backend %d: %.600s\n%s\n", seed, PQbackendPID(connection), sql,
            problem);
    exit_with_counters(1);
}

/* Formats a string in a ring buffer. The result stays valid during the next 15 calls. */
[[gnu::format(printf, 1, 2)]] static const char *format_text(const char *format, ...)
{
    static char *recent[16];
    static int next_index;
    char **slot = &recent[next_index++ % ARRAY_LENGTH(recent)];
    va_list arguments;

    free(*slot);
    va_start(arguments, format);
    if (vasprintf(slot, format, arguments) < 0)
        abort();
    va_end(arguments);
    return *slot;
}

static void choose_parameters(void)
{
    static const int widths[] = {0, 0, 0, 0, 3, 3, 20, 20, 200};
    int width = get_random_below(60) == 0 ? BULK_ROW_COUNT : RANDOM_ELEMENT(widths);

    low_key = 1 + get_random_below(width < HOT_KEY_COUNT && get_random_below(2) ? HOT_KEY_COUNT
                                                                                : MAX_KEY - width);
    if (get_random_below(4) == 0)
        low_key = -low_key - width;
    high_key = low_key + width;
    random_number = get_random_below(1000);
}

/* Substitutes the parameters in `pattern`. `keys` is an array literal for $K, or nullptr. */
static const char *expand_template(const char *pattern, const char *table, const char *keys)
{
    char *sql = nullptr;
    size_t size;
    FILE *stream = open_memstream(&sql, &size);

    for (const char *cursor = pattern; *cursor; cursor++) {
        if (*cursor != '$')
            fputc(*cursor, stream);
        else if (*++cursor == 'T')
            fputs(table, stream);
        else if (*cursor == 'R')
            fprintf(stream, "k BETWEEN %d AND %d", low_key, high_key);
        else if (*cursor == 'K' && keys)
            fprintf(stream, "k = ANY ('%s')", keys);
        else if (*cursor == 'K')
            fputs("true", stream);
        else
            fprintf(stream, "%d",
                    *cursor == 'N'   ? random_number
                    : *cursor == 'A' ? low_key
                                     : high_key);
    }
    fclose(stream);

    const char *result = format_text("%s", sql);
    free(sql);
    return result;
}

/*
 * Executes `sql`. Returns nullptr if it fails with a SQLSTATE in `allowed_errors`, and exits on any
 * other error. The result stays valid during the next call.
 */
static PGresult *execute_sql(const char *sql, const char *allowed_errors)
{
    static PGresult *recent[2];
    static int next_index;
    PGresult **slot = &recent[next_index++ % ARRAY_LENGTH(recent)];

    PQclear(*slot);
    *slot = PQexec(connection, sql);
    if (PQresultStatus(*slot) == PGRES_COMMAND_OK || PQresultStatus(*slot) == PGRES_TUPLES_OK)
        return *slot;

    const char *sqlstate = PQresultErrorField(*slot, PG_DIAG_SQLSTATE);
    if (!sqlstate || strstr(SHUTDOWN, sqlstate) || PQstatus(connection) != CONNECTION_OK)
        exit_with_counters(0);
    if (!strstr(allowed_errors, sqlstate))
        report_failure(sql, PQresultErrorMessage(*slot));
    counters[CONFLICTS]++;
    return nullptr;
}

static const char *get_first_table(const TablePair *pair)
{
    return is_ao_first ? pair->ao_table : pair->heap_table;
}

static const char *get_second_table(const TablePair *pair)
{
    return is_ao_first ? pair->heap_table : pair->ao_table;
}

/* Returns the SQLSTATEs that any statement may raise at `isolation`. */
static const char *get_conflict_errors(Isolation isolation)
{
    return isolation == SERIALIZABLE ? DEADLOCK SERIALIZATION_FAILURE : DEADLOCK;
}

static void expect_equal(const char *sql, const char *first, const char *second)
{
    if (strcmp(first, second) != 0)
        report_failure(
            sql, format_text("the first table returns %.300s, the second %.300s", first, second));
}

/* This and the following functions that return bool return false if the transaction has failed. */
static bool change_rows(const TablePair *pair, Isolation isolation)
{
    const Change *change = &RANDOM_ELEMENT(changes);
    bool use_merge = isolation != READ_COMMITTED && get_random_below(12) == 0;

    if (change->needs_key && !pair->has_key)
        return true;

    const char *pattern =
        use_merge ? merge_statement
                  : format_text("WITH done (k, whole) AS (%s) SELECT coalesce(array_agg(k), '{}'), "
                                "(count(*), sum(k), sum(hashtext(whole))) FROM done",
                                change->sql);
    PGresult *first = execute_sql(expand_template(pattern, get_first_table(pair), nullptr),
                                  DEADLOCK SERIALIZATION_FAILURE UNIQUE_VIOLATION);
    if (!first)
        return false;

    const char *sql =
        expand_template(pattern, get_second_table(pair),
                        isolation == READ_COMMITTED ? PQgetvalue(first, 0, 0) : nullptr);
    PGresult *second = execute_sql(sql, get_conflict_errors(isolation));
    if (!second)
        return false;
    if (use_merge)
        expect_equal(sql, PQcmdTuples(first), PQcmdTuples(second));
    else
        expect_equal(sql, PQgetvalue(first, 0, 1), PQgetvalue(second, 0, 1));
    counters[CHANGES]++;
    return true;
}

static const char *make_comparison_query(const TablePair *pair)
{
    const char *pattern = RANDOM_ELEMENT(queries);

    return format_text("SELECT a, b FROM (%s) a, (%s) b",
                       expand_template(pattern, get_first_table(pair), nullptr),
                       expand_template(pattern, get_second_table(pair), nullptr));
}

static bool compare_query_results(const char *sql, Isolation isolation)
{
    PGresult *result = execute_sql(sql, get_conflict_errors(isolation));

    if (!result)
        return false;
    expect_equal(sql, PQgetvalue(result, 0, 0), PQgetvalue(result, 0, 1));
    counters[READS]++;
    return true;
}

/* Executes `sql` as execute_sql() does, and increments `counter` if it succeeds. */
static bool execute_and_count(Counter counter, const char *sql, const char *allowed_errors)
{
    bool succeeded = execute_sql(sql, allowed_errors) != nullptr;

    counters[counter] += succeeded;
    return succeeded;
}

static bool run_ddl(const TablePair *pair, Isolation isolation)
{
    const char *pattern = RANDOM_ELEMENT(ddl_statements);
    const char *conversion = "";

    if (strstr(pattern, "TYPE") && get_random_below(2))
        conversion = format_text(
            "ALTER TABLE %s SET ACCESS METHOD heap; ALTER TABLE %s SET ACCESS METHOD %s",
            pair->leaf, pair->leaf, pair == &pairs[1] ? "ao_row" : "ao_column");
    return execute_and_count(
        DDL_STATEMENTS,
        format_text("LOCK %s, %s; %s; %s; %s", get_first_table(pair), get_second_table(pair),
                    expand_template(pattern, pair->ao_table, nullptr),
                    expand_template(pattern, pair->heap_table, nullptr), conversion),
        get_conflict_errors(isolation));
}

static bool run_random_step(const TablePair *pair, Isolation isolation, int depth);

/* A cursor must not see what is written between its start and its first row. */
static bool change_under_cursor(const TablePair *pair, Isolation isolation)
{
    if (!execute_sql(format_text("DECLARE open_cursor CURSOR FOR %s", make_comparison_query(pair)),
                     get_conflict_errors(isolation)))
        return false;
    choose_parameters();
    return change_rows(pair, isolation) && compare_query_results("FETCH open_cursor", isolation) &&
           execute_sql("CLOSE open_cursor", "");
}

static bool use_savepoint(const TablePair *pair, Isolation isolation, int depth)
{
    bool is_active = true;

    execute_sql("SAVEPOINT s", "");
    for (int step_count = 1 + get_random_below(3); is_active && step_count > 0; step_count--)
        is_active = run_random_step(pair, isolation, depth + 1);
    return execute_and_count(
        SAVEPOINTS, is_active && get_random_below(2) ? "RELEASE s" : "ROLLBACK TO s; RELEASE s",
        "");
}

static bool run_random_step(const TablePair *pair, Isolation isolation, int depth)
{
    int choice = get_random_below(200);

    choose_parameters();
    if (choice < 1)
        return run_ddl(pair, isolation);
    if (choice < 2)
        return execute_and_count(
            MOVES,
            format_text("ALTER TABLE %s SET TABLESPACE %s", pair->leaf,
                        get_random_below(2) ? "other_tablespace" : "pg_default"),
            get_conflict_errors(isolation));
    if (choice < 7)
        return execute_and_count(
            MOVES, expand_template(RANDOM_ELEMENT(move_statements), pair->ao_table, nullptr),
            get_conflict_errors(isolation));
    if (choice < 15)
        return change_under_cursor(pair, isolation);
    if (choice < 35 && depth < 3)
        return use_savepoint(pair, isolation, depth);
    if (choice < 75)
        return compare_query_results(make_comparison_query(pair), isolation);
    return change_rows(pair, isolation);
}

static void run_transaction(const TablePair *pair)
{
    static const char *const isolation_names[] = {"READ COMMITTED", "REPEATABLE READ",
                                                  "SERIALIZABLE"};
    static const Isolation levels[] = {READ_COMMITTED, READ_COMMITTED, REPEATABLE_READ,
                                       REPEATABLE_READ, SERIALIZABLE};
    Isolation isolation = RANDOM_ELEMENT(levels);
    bool is_active = true;

    /* Without a key, only a shared snapshot selects the same rows in both tables. */
    if (!pair->has_key && isolation == READ_COMMITTED)
        isolation = REPEATABLE_READ;
    execute_sql(format_text("BEGIN ISOLATION LEVEL %s; SELECT 1", isolation_names[isolation]), "");
    for (int count = get_random_below(4); count > 0; count--)
        execute_sql(format_text("SET LOCAL %s", RANDOM_ELEMENT(settings)), "");
    for (int step_count = 1 + get_random_below(6); is_active && step_count > 0; step_count--)
        is_active = run_random_step(pair, isolation, 0);

    if (!is_active || get_random_below(8) == 0)
        execute_and_count(ROLLBACKS, "ROLLBACK", "");
    else if (get_random_below(10) > 0)
        execute_and_count(COMMITS, "COMMIT", get_conflict_errors(isolation));
    else if (execute_sql(format_text("PREPARE TRANSACTION '%s'", seed),
                         get_conflict_errors(isolation)))
        execute_and_count(COMMITS, format_text("COMMIT PREPARED '%s'", seed), "");
}

static void execute_with_retry(const char *sql)
{
    while (!execute_sql(sql, DEADLOCK))
        continue;
}

/* Creates a secondary index, runs transactions with it, and drops it. */
static void use_extra_index(const TablePair *pair)
{
    static const char *const kinds[] = {"btree", "btree", "hash", "brin"};
    const char *kind = RANDOM_ELEMENT(kinds);
    const char *concurrently = get_random_below(2) ? "CONCURRENTLY" : "";

    if (execute_and_count(MAINTENANCE_STATEMENTS,
                          format_text("CREATE INDEX %s extra_%s ON %s USING %s (n)", concurrently,
                                      seed, pair->leaf, kind),
                          DEADLOCK)) {
        for (int count = 0; count < 5; count++)
            run_transaction(pair);
        if (strcmp(kind, "btree") == 0)
            execute_and_count(MAINTENANCE_STATEMENTS,
                              format_text("CLUSTER %s USING extra_%s", pair->leaf, seed), DEADLOCK);
    }
    execute_with_retry(format_text("DROP INDEX IF EXISTS extra_%s", seed));
}

/* Runs a move or a maintenance statement, sometimes with a timeout that cancels it. */
static void run_maintenance(const TablePair *pair)
{
    bool is_move = get_random_below(3) > 0;

    if (get_random_below(5) == 0)
        execute_sql(format_text("SET statement_timeout = %d", 1 + get_random_below(30)), "");
    execute_and_count(is_move ? MOVES : MAINTENANCE_STATEMENTS,
                      expand_template(is_move ? RANDOM_ELEMENT(move_statements)
                                              : RANDOM_ELEMENT(maintenance_statements),
                                      pair->ao_table, nullptr),
                      DEADLOCK CANCELED);
    while (!execute_sql("RESET statement_timeout", CANCELED))
        continue;
}

static void ignore_notice(void *, const char *)
{
}

int main(int argument_count, char **arguments)
{
    if (argument_count != 3) {
        fputs("usage: differential_client SEED ao|heap\n", stderr);
        return 2;
    }
    seed = arguments[1];
    srand48(strtol(seed, nullptr, 10));
    is_ao_first = strcmp(arguments[2], "ao") == 0;
    connection = PQconnectdb("dbname=postgres");
    PQsetNoticeProcessor(connection, ignore_notice, nullptr);

    for (;;) {
        const TablePair *pair = &RANDOM_ELEMENT(pairs);
        int choice = get_random_below(100);

        if (choice < 1)
            use_extra_index(pair);
        else if (choice < 12)
            run_maintenance(pair);
        else
            run_transaction(pair);
    }
}
