#include "am/catalog/options.h"

#include "access/htup_details.h"
#include "access/reloptions.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/objectaccess.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "parser/scansup.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

static constexpr int DEFAULT_ZSTD_LEVEL = 1;

static const char *const option_names[] = {
    YZ_OPTION_POLICY,     YZ_OPTION_COMPRESSTYPE,  YZ_OPTION_COMPRESSLEVEL, YZ_OPTION_SMGR,
    YZ_OPTION_APPENDONLY, YZ_OPTION_BLOOM_COLUMNS, YZ_OPTION_ORIENTATION,   YZ_OPTION_TIER_AFTER,
};

static const char *const policy_names[] = {
    [YZ_POLICY_REMOTE_ALWAYS] = "remote_always",
    [YZ_POLICY_CACHE_WRITES] = "cache_writes",
    [YZ_POLICY_LOCAL] = "local",
};

char *yz_keyword_normalize(const char *text)
{
    while (scanner_isspace(*text))
        text++;

    size_t length = strlen(text);
    while (length > 0 && scanner_isspace(text[length - 1]))
        length--;

    char *keyword = pnstrdup(text, length);
    for (char *character = keyword; *character; character++)
        *character = (char)pg_ascii_tolower((unsigned char)*character);
    return keyword;
}

bool yz_policy_parse(const char *text, YzPolicy *policy)
{
    const char *keyword = yz_keyword_normalize(text);

    for (YzPolicy candidate = YZ_POLICY_REMOTE_ALWAYS; candidate <= YZ_POLICY_LOCAL; candidate++) {
        if (strcmp(keyword, policy_names[candidate]) == 0) {
            *policy = candidate;
            return true;
        }
    }
    return false;
}

YzPolicy yz_policy_from_text(const char *text)
{
    YzPolicy policy;

    if (!yz_policy_parse(text, &policy))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("unknown offload policy \"%s\"", text),
                errhint("The policies are \"local\", \"remote_always\" and \"cache_writes\"."));
    return policy;
}

const char *yz_policy_get_name(YzPolicy policy)
{
    Assert(policy >= YZ_POLICY_REMOTE_ALWAYS && policy <= YZ_POLICY_LOCAL);
    return policy_names[policy];
}

char *yz_options_find_value(List *options, const char *name)
{
    ListCell *cell;

    foreach (cell, options) {
        DefElem *option = lfirst(cell);

        if (strcmp(option->defname, name) == 0)
            return option->arg ? defGetString(option) : nullptr;
    }
    return nullptr;
}

List *yz_options_replace(List *options, const char *name, const char *value)
{
    List *result = NIL;
    ListCell *cell;

    foreach (cell, options) {
        if (strcmp(lfirst_node(DefElem, cell)->defname, name) != 0)
            result = lappend(result, lfirst(cell));
    }
    if (value)
        result =
            lappend(result, makeDefElem(pstrdup(name), (Node *)makeString(pstrdup(value)), -1));
    return result;
}

YzPolicy yz_options_get_policy(List *options)
{
    const char *text = yz_options_find_value(options, YZ_OPTION_POLICY);

    return text ? yz_policy_from_text(text) : YZ_POLICY_LOCAL;
}

List *yz_options_list_names(void)
{
    List *names = NIL;

    for (size_t i = 0; i < lengthof(option_names); i++)
        names = lappend(names, makeDefElem(pstrdup(option_names[i]), nullptr, -1));
    return names;
}

static bool is_extension_option(const DefElem *option)
{
    for (size_t i = 0; i < lengthof(option_names); i++) {
        if (strcmp(option->defname, option_names[i]) == 0)
            return true;
    }
    return false;
}

/* Returns the extension's options in the pg_class `tuple` if `of_extension`, or else the others. */
static List *get_tuple_options(HeapTuple tuple, bool of_extension)
{
    bool is_null;
    Datum stored = SysCacheGetAttr(RELOID, tuple, Anum_pg_class_reloptions, &is_null);
    List *all_options = is_null ? NIL : untransformRelOptions(stored);
    List *result = NIL;
    ListCell *cell;

    foreach (cell, all_options) {
        if (is_extension_option(lfirst(cell)) == of_extension)
            result = lappend(result, lfirst(cell));
    }
    return result;
}

Oid yz_table_get_access_method(Oid relid)
{
    HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));

    if (!HeapTupleIsValid(tuple))
        return InvalidOid;

    Oid method = ((Form_pg_class)GETSTRUCT(tuple))->relam;
    ReleaseSysCache(tuple);
    return method;
}

List *yz_options_get_all(Oid relid)
{
    HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));

    if (!HeapTupleIsValid(tuple))
        return NIL;

    List *options = get_tuple_options(tuple, true);
    ReleaseSysCache(tuple);
    return options;
}

void yz_options_set_all(Oid relid, List *options)
{
    Relation pg_class = table_open(RelationRelationId, RowExclusiveLock);
    HeapTuple tuple = SearchSysCacheLockedCopy1(RELOID, ObjectIdGetDatum(relid));

    if (!HeapTupleIsValid(tuple))
        elog(ERROR, "cache lookup failed for relation %u", relid);

    ItemPointerData tid = tuple->t_self;
    if (!equal(options, get_tuple_options(tuple, true))) {
        int column = Anum_pg_class_reloptions;
        List *all_options = list_concat(get_tuple_options(tuple, false), options);
        Datum value = transformRelOptions((Datum)0, all_options, nullptr, nullptr, false, false);
        bool is_null = all_options == NIL;

        tuple = heap_modify_tuple_by_cols(tuple, RelationGetDescr(pg_class), 1, &column, &value,
                                          &is_null);
        CatalogTupleUpdate(pg_class, &tid, tuple);
        InvokeObjectPostAlterHook(RelationRelationId, relid, 0);
    }
    UnlockTuple(pg_class, &tid, InplaceUpdateTupleLock);
    table_close(pg_class, RowExclusiveLock);
    CommandCounterIncrement();
}

char *yz_options_get(Oid relid, const char *name)
{
    return yz_options_find_value(yz_options_get_all(relid), name);
}

void yz_options_set(Oid relid, const char *name, const char *value)
{
    List *options = yz_options_get_all(relid);
    const char *current = yz_options_find_value(options, name);

    if (current && value && strcmp(current, value) == 0)
        return;
    yz_options_set_all(relid, yz_options_replace(options, name, value));
}

void yz_options_set_policy(Relation rel, YzPolicy policy)
{
    yz_options_set(RelationGetRelid(rel), YZ_OPTION_POLICY,
                   policy == YZ_POLICY_LOCAL ? nullptr : yz_policy_get_name(policy));
}

List *yz_column_names_parse(const char *text)
{
    List *names = NIL;

    if (text && !SplitIdentifierString(pstrdup(text), ',', &names))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("invalid list of columns \"%s\"", text),
                errhint("Separate column names with commas, and double-quote names that contain "
                        "special characters."));
    return names;
}

char *yz_column_names_format(List *names)
{
    StringInfoData text;
    ListCell *cell;

    if (names == NIL)
        return nullptr;
    initStringInfo(&text);
    foreach (cell, names)
        appendStringInfo(&text, "%s%s", text.len > 0 ? "," : "", quote_identifier(lfirst(cell)));
    return text.data;
}

void yz_options_rename_column(Oid relid, const char *old_name, const char *new_name)
{
    List *names = yz_column_names_parse(yz_options_get(relid, YZ_OPTION_BLOOM_COLUMNS));
    bool found = false;
    ListCell *cell;

    foreach (cell, names) {
        if (strcmp(lfirst(cell), old_name) != 0)
            continue;
        found = true;
        if (new_name)
            lfirst(cell) = pstrdup(new_name);
        else
            names = foreach_delete_current(names, cell);
    }
    if (found)
        yz_options_set(relid, YZ_OPTION_BLOOM_COLUMNS, yz_column_names_format(names));
}

static int get_zstd_level(List *options)
{
    const char *type = yz_options_find_value(options, YZ_OPTION_COMPRESSTYPE);
    const char *level = yz_options_find_value(options, YZ_OPTION_COMPRESSLEVEL);

    if (type && strcmp(type, "none") == 0)
        return 0;
    return level ? pg_strtoint32(level) : DEFAULT_ZSTD_LEVEL;
}

void yz_options_read(Relation rel, YzTableOptions *options)
{
    List *stored = yz_options_get_all(RelationGetRelid(rel));
    List *bloom_names =
        yz_column_names_parse(yz_options_find_value(stored, YZ_OPTION_BLOOM_COLUMNS));
    const char *smgr = yz_options_find_value(stored, YZ_OPTION_SMGR);
    ListCell *cell;

    *options = (YzTableOptions){.policy = yz_options_get_policy(stored),
                                .zstd_level = get_zstd_level(stored)};
    if (smgr)
        namestrcpy(&options->smgr, smgr);
    foreach (cell, bloom_names) {
        AttrNumber column = get_attnum(RelationGetRelid(rel), lfirst(cell));

        if (column > 0)
            options->bloom_columns = bms_add_member(options->bloom_columns, column);
    }
}
