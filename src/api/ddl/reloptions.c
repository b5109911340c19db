#include "api/ddl/reloptions.h"

#include "catalog/pg_class.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "am/base/relation_kind.h"
#include "am/catalog/options.h"
#include "api/ddl/restore.h"
#include "api/tables.h"
#include "catalog/virtual_index.h"
#include "proxy_client/client.h"
#include "smgr/driver.h"

static constexpr char CLOUD_TABLESPACE[] = "yezzey(cloud-storage)";
static constexpr int MAX_ZSTD_LEVEL = 19;
static constexpr int MIN_BLOCKSIZE = 8192;
static constexpr int MAX_BLOCKSIZE = 2097152;

/*
 * Raises an error if `value` is invalid for the option `name`. Returns the value to store, or
 * nullptr if there is none.
 */
typedef const char *(*OptionValidator)(const char *name, const char *value);

[[noreturn]] static void reject_value(const char *name, const char *value, const char *expected)
{
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("invalid value for option \"%s\": \"%s\"", name, value),
            errhint("Use %s.", expected));
}

static const char *validate_boolean(const char *name, const char *value)
{
    bool result = false;

    if (!parse_bool(yz_keyword_normalize(value), &result))
        reject_value(name, value, "true or false");
    return result ? "true" : "false";
}

static const char *validate_integer(const char *name, const char *value, int min, int max)
{
    int result = 0;

    if (!parse_int(value, &result, 0, nullptr) || result < min || result > max)
        reject_value(name, value, psprintf("a number from %d to %d", min, max));
    return psprintf("%d", result);
}

static const char *validate_orientation(const char *name, const char *value)
{
    const char *keyword = yz_keyword_normalize(value);

    if (strcmp(keyword, "row") != 0 && strcmp(keyword, "column") != 0)
        reject_value(name, value, "'row' or 'column'");
    return keyword;
}

static const char *validate_compresstype(const char *name, const char *value)
{
    const char *keyword = yz_keyword_normalize(value);

    if (strcmp(keyword, "zstd") == 0 || strcmp(keyword, "none") == 0)
        return keyword;
    if (strcmp(keyword, "zlib") != 0 && strcmp(keyword, "quicklz") != 0 &&
        strcmp(keyword, "rle_type") != 0)
        reject_value(name, value, "zstd or none");
    ereport(NOTICE, errmsg("compresstype %s has no effect; zstd is used instead", keyword),
            errdetail("Run-length and other encodings are chosen for each block."));
    return "zstd";
}

static const char *validate_compresslevel(const char *name, const char *value)
{
    return validate_integer(name, value, 0, MAX_ZSTD_LEVEL);
}

static const char *validate_blocksize(const char *name, const char *value)
{
    validate_integer(name, value, MIN_BLOCKSIZE, MAX_BLOCKSIZE);
    ereport(NOTICE, errmsg("option \"%s\" has no effect", name),
            errdetail("Blocks are sized to suit their rows."));
    return nullptr;
}

static const char *validate_checksum(const char *name, const char *value)
{
    validate_boolean(name, value);
    ereport(NOTICE, errmsg("option \"%s\" has no effect", name),
            errdetail("Every block has a checksum."));
    return nullptr;
}

static const char *validate_policy(const char *name, const char *value)
{
    return yz_policy_get_name(yz_policy_from_text(value));
}

static const char *validate_smgr(const char *name, const char *value)
{
    List *drivers = *(List **)find_rendezvous_variable(YZ_SMGR_DRIVERS_VARIABLE);
    const char *keyword = yz_keyword_normalize(value);
    ListCell *cell;

    if (strcmp(keyword, YZ_LOCAL_DRIVER) == 0)
        return nullptr;
    if (strcmp(keyword, YZ_REMOTE_DRIVER) == 0)
        reject_value(name, value, "offload_policy = remote_always to keep a table in the store");
    foreach (cell, drivers) {
        const YzSmgrDriver *driver = lfirst(cell);

        if (pg_strcasecmp(driver->name, keyword) == 0)
            return driver->name;
    }
    ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
            errmsg("storage driver \"%s\" is not registered", value),
            errhint("Add the library that provides it to shared_preload_libraries."));
}

static const char *validate_column_names(const char *name, const char *value)
{
    return yz_column_names_format(yz_column_names_parse(value));
}

static const char *validate_age(const char *name, const char *value)
{
    Interval zero = {};
    Datum age = DirectFunctionCall3(interval_in, CStringGetDatum(value),
                                    ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));

    if (DatumGetBool(DirectFunctionCall2(interval_lt, age, IntervalPGetDatum(&zero))))
        reject_value(name, value, "an interval that is not negative");
    return value;
}

typedef struct OptionDefinition {
    const char *name;
    const char *stored_name;
    OptionValidator validate;
} OptionDefinition;

static const OptionDefinition option_definitions[] = {
    {YZ_OPTION_APPENDONLY, YZ_OPTION_APPENDONLY, validate_boolean},
    {"appendoptimized", YZ_OPTION_APPENDONLY, validate_boolean},
    {YZ_OPTION_ORIENTATION, YZ_OPTION_ORIENTATION, validate_orientation},
    {YZ_OPTION_COMPRESSTYPE, YZ_OPTION_COMPRESSTYPE, validate_compresstype},
    {YZ_OPTION_COMPRESSLEVEL, YZ_OPTION_COMPRESSLEVEL, validate_compresslevel},
    {"blocksize", "blocksize", validate_blocksize},
    {"checksum", "checksum", validate_checksum},
    {YZ_OPTION_POLICY, YZ_OPTION_POLICY, validate_policy},
    {YZ_OPTION_SMGR, YZ_OPTION_SMGR, validate_smgr},
    {YZ_OPTION_BLOOM_COLUMNS, YZ_OPTION_BLOOM_COLUMNS, validate_column_names},
    {YZ_OPTION_TIER_AFTER, YZ_OPTION_TIER_AFTER, validate_age},
};

static const OptionDefinition *find_definition(const DefElem *option)
{
    for (size_t i = 0; !option->defnamespace && i < lengthof(option_definitions); i++) {
        if (pg_strcasecmp(option->defname, option_definitions[i].name) == 0)
            return &option_definitions[i];
    }
    return nullptr;
}

bool yz_reloptions_has_extension_option(List *options)
{
    ListCell *cell;

    foreach (cell, options) {
        if (find_definition(lfirst(cell)))
            return true;
    }
    return false;
}

/* Returns `given` with the option `name` set to `value`, or reset if that is nullptr. */
static List *add_given_option(List *given, const char *name, const char *value)
{
    const char *earlier_value = yz_options_find_value(given, name);

    if (earlier_value && (!value || strcmp(earlier_value, value) != 0))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("option \"%s\" is given more than once, with different values", name));
    if (value)
        return yz_options_replace(given, name, value);
    return lappend(given, makeDefElem(pstrdup(name), nullptr, -1));
}

List *yz_reloptions_extract(List **options, bool is_reset)
{
    List *given = NIL;
    List *other_options = NIL;
    ListCell *cell;

    foreach (cell, *options) {
        DefElem *option = lfirst(cell);
        const OptionDefinition *definition = find_definition(option);

        /* The server rejects a RESET with a value. */
        if (!definition || (is_reset && option->arg))
            other_options = lappend(other_options, option);
        else if (is_reset)
            given = add_given_option(given, definition->stored_name, nullptr);
        else
            given =
                add_given_option(given, definition->stored_name,
                                 definition->validate(definition->name,
                                                      option->arg ? defGetString(option) : "true"));
    }
    *options = other_options;
    return given;
}

bool yz_reloptions_has_appendonly(List *options)
{
    ListCell *cell;

    foreach (cell, options) {
        const OptionDefinition *definition = find_definition(lfirst(cell));

        if (definition && strcmp(definition->stored_name, YZ_OPTION_APPENDONLY) == 0)
            return true;
    }
    return false;
}

void yz_reloptions_discard(List **options)
{
    ListCell *cell;

    foreach (cell, *options) {
        if (find_definition(lfirst(cell)))
            *options = foreach_delete_current(*options, cell);
    }
}

/* Returns `base` with `changes` applied. */
static List *merge_options(List *base, List *changes)
{
    ListCell *cell;

    foreach (cell, changes) {
        DefElem *change = lfirst(cell);

        base =
            yz_options_replace(base, change->defname, change->arg ? defGetString(change) : nullptr);
    }
    return base;
}

bool yz_is_ao_method_name(const char *method)
{
    return method && (strcmp(method, YZ_ROW_AM) == 0 || strcmp(method, YZ_COLUMN_AM) == 0);
}

static const char *get_method_by_orientation(const char *orientation)
{
    return orientation && strcmp(orientation, "column") == 0 ? YZ_COLUMN_AM : YZ_ROW_AM;
}

const char *yz_reloptions_choose_method(List *given, const char *using_method,
                                        const char *default_method)
{
    const char *appendonly = yz_options_find_value(given, YZ_OPTION_APPENDONLY);
    const char *orientation = yz_options_find_value(given, YZ_OPTION_ORIENTATION);
    const char *method = using_method ? using_method : default_method;

    if (appendonly && (strcmp(appendonly, "true") == 0) != yz_is_ao_method_name(method))
        method = yz_is_ao_method_name(method) ? "heap" : YZ_ROW_AM;
    if (orientation && yz_is_ao_method_name(method))
        method = get_method_by_orientation(orientation);

    if (using_method && strcmp(using_method, method) != 0)
        ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
                errmsg("access method %s conflicts with the options, which select %s", using_method,
                       method),
                errhint("Omit either the access method or appendonly and orientation."));
    if (orientation && !yz_is_ao_method_name(method) && strcmp(orientation, "column") == 0)
        ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
                errmsg("only append-optimized tables can be stored by column"),
                errhint("Add appendonly = true."));
    return method;
}

List *yz_reloptions_set_method(List *options, const char *method)
{
    const char *orientation = nullptr;

    if (yz_is_ao_method_name(method))
        orientation = strcmp(method, YZ_COLUMN_AM) == 0 ? "column" : "row";
    options = yz_options_replace(options, YZ_OPTION_APPENDONLY, orientation ? "true" : nullptr);
    return yz_options_replace(options, YZ_OPTION_ORIENTATION, orientation);
}

const char *yz_reloptions_get_method(List *options)
{
    if (!yz_options_find_value(options, YZ_OPTION_APPENDONLY))
        return nullptr;
    return get_method_by_orientation(yz_options_find_value(options, YZ_OPTION_ORIENTATION));
}

bool yz_is_cloud_tablespace(const char *tablespace_name)
{
    return tablespace_name && pg_strcasecmp(tablespace_name, CLOUD_TABLESPACE) == 0;
}

List *yz_reloptions_set_cloud_policy(List *given)
{
    return add_given_option(given, YZ_OPTION_POLICY, yz_policy_get_name(YZ_POLICY_REMOTE_ALWAYS));
}

/*
 * False for a reset, and for options that turn compression off, which Greenplum scripts also give
 * to heap tables.
 */
static bool has_effect(const DefElem *option)
{
    if (!option->arg)
        return false;

    const char *value = strVal(option->arg);
    if (strcmp(option->defname, YZ_OPTION_COMPRESSTYPE) == 0)
        return strcmp(value, "none") != 0;
    if (strcmp(option->defname, YZ_OPTION_COMPRESSLEVEL) == 0)
        return strcmp(value, "0") != 0;
    return true;
}

void yz_reloptions_check_applicable(List *given, const char *table_name, const char *method,
                                    bool is_partitioned)
{
    bool is_extension_required = yz_is_ao_method_name(method);
    List *other_options = yz_reloptions_set_method(given, nullptr);
    ListCell *cell;

    if (!is_partitioned && yz_options_find_value(given, YZ_OPTION_TIER_AFTER))
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                errmsg("option \"%s\" is for partitioned tables", YZ_OPTION_TIER_AFTER),
                errhint("Offload \"%s\" with yezzey_define_offload_policy().", table_name));
    foreach (cell, other_options) {
        DefElem *option = lfirst(cell);

        if (!has_effect(option))
            continue;
        if (!is_partitioned && !yz_is_ao_method_name(method))
            ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                    errmsg("option \"%s\" is for append-optimized tables", option->defname),
                    errdetail("The access method of \"%s\" is %s.", table_name, method),
                    errhint("Add appendonly = true, or use the access method ao_column or "
                            "ao_row."));
        is_extension_required = true;
    }
    if (is_extension_required && !OidIsValid(get_table_am_oid(YZ_ROW_AM, true)))
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
                errmsg("append-optimized tables are not available in this database"),
                errhint("Run CREATE EXTENSION yezzey."));
    if (yz_options_get_policy(given) != YZ_POLICY_LOCAL && !IsBinaryUpgrade &&
        !(is_partitioned && yz_is_restoring_dump()))
        yz_proxy_require_settings();
}

/*
 * Returns `options` without the inherited bloom_columns that `relid` lacks. Raises an error if the
 * missing column is named in `given`.
 */
static List *remove_missing_bloom_columns(List *options, List *given, Oid relid)
{
    List *names = yz_column_names_parse(yz_options_find_value(options, YZ_OPTION_BLOOM_COLUMNS));
    ListCell *cell;

    if (names == NIL)
        return options;
    foreach (cell, names) {
        if (get_attnum(relid, lfirst(cell)) > 0)
            continue;
        if (yz_options_find_value(given, YZ_OPTION_BLOOM_COLUMNS))
            ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
                    errmsg("column \"%s\" named in %s does not exist", (char *)lfirst(cell),
                           YZ_OPTION_BLOOM_COLUMNS));
        names = foreach_delete_current(names, cell);
    }
    return yz_options_replace(options, YZ_OPTION_BLOOM_COLUMNS, yz_column_names_format(names));
}

void yz_reloptions_apply(Oid relid, List *inherited, List *given)
{
    List *options = merge_options(inherited, given);

    yz_table_check_policy(relid, yz_options_get_policy(given));
    if (get_rel_persistence(relid) == RELPERSISTENCE_TEMP)
        options = yz_options_replace(options, YZ_OPTION_POLICY, nullptr);
    if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
        options =
            yz_table_is_append_optimized(relid) ? yz_reloptions_set_method(options, nullptr) : NIL;
    yz_options_set_all(relid, remove_missing_bloom_columns(options, given, relid));
}
