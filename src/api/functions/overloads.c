#include "api/functions/overloads.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "api/functions/arguments.h"
#include "base/attributes.h"
#include "base/compat.h"
#include "catalog/catalog_access.h"

static post_parse_analyze_hook_type next_analyze_hook;

/*
 * The source text of the pending CREATE VIEW. The pointer is compared, never dereferenced. After a
 * failed statement it may match another query, which is harmless: the rewrite preserves results.
 */
static const char *view_source_text;

typedef struct Signature {
    int argument_count;
    Oid *types;
    const char *first_argument_name; /* empty if the first argument has no name */
} Signature;

static Signature get_signature(Oid function)
{
    HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
    Signature signature;
    char **names;
    char *modes;

    if (!HeapTupleIsValid(tuple))
        elog(ERROR, "cache lookup failed for function %u", function);
    get_func_arg_info(tuple, &signature.types, &names, &modes);
    signature.argument_count = ((Form_pg_proc)GETSTRUCT(tuple))->pronargs;
    signature.first_argument_name = names ? names[0] : "";
    ReleaseSysCache(tuple);
    return signature;
}

static bool has_schema_argument(const Signature *signature)
{
    return strcmp(signature->first_argument_name, "schema_name") == 0;
}

YzTableForm yz_get_table_form(Oid function)
{
    Signature signature = get_signature(function);

    Assert(signature.argument_count > 0);
    if (has_schema_argument(&signature))
        return YZ_FORM_SCHEMA_AND_TABLE;
    return signature.types[0] == REGCLASSOID ? YZ_FORM_REGCLASS : YZ_FORM_TABLE_NAME;
}

/*
 * Returns the base overload of `function`, which may have more arguments with defaults. Returns
 * `function` if it is its own base, or has none.
 */
static Oid find_base_overload(Oid function)
{
    Signature signature = get_signature(function);
    Oid base_type = has_schema_argument(&signature) ? TEXTOID : REGCLASSOID;

    if (signature.types[0] == base_type)
        return function;
    signature.types[0] = base_type;

    CatCList *overloads =
        SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(get_func_name(function)));
    Oid schema = get_func_namespace(function);
    Oid base_function = function;

    for (int i = 0; i < overloads->n_members; i++) {
        Form_pg_proc overload = (Form_pg_proc)GETSTRUCT(&overloads->members[i]->tuple);

        if (overload->pronamespace == schema && overload->pronargs >= signature.argument_count &&
            overload->pronargs - overload->pronargdefaults <= signature.argument_count &&
            memcmp(overload->proargtypes.values, signature.types,
                   signature.argument_count * sizeof(Oid)) == 0)
            base_function = overload->oid;
    }
    ReleaseSysCacheList(overloads);
    return base_function;
}

void yz_check_base_overload_privilege(Oid function)
{
    Oid base_function = find_base_overload(function);

    if (base_function != function && object_aclcheck(ProcedureRelationId, base_function,
                                                     GetUserId(), ACL_EXECUTE) != ACLCHECK_OK)
        aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, get_func_name(base_function));
}

/* Returns the first argument of `call`, positional or named, if it is a constant; or nullptr. */
static Const *find_first_constant(const FuncExpr *call)
{
    ListCell *cell;

    foreach (cell, call->args) {
        Node *argument = lfirst(cell);
        int index = foreach_current_index(cell);

        if (IsA(argument, NamedArgExpr)) {
            index = ((NamedArgExpr *)argument)->argnumber;
            argument = (Node *)((NamedArgExpr *)argument)->arg;
        }
        if (index == 0)
            return IsA(argument, Const) ? (Const *)argument : nullptr;
    }
    return nullptr;
}

/* If `call` passes a constant table name to an overload, makes it pass a regclass to the base. */
static void bind_table_name(FuncExpr *call)
{
    Const *name = call->funcid >= FirstNormalObjectId ? find_first_constant(call) : nullptr;

    if (!name || name->consttype != TEXTOID || name->constisnull)
        return;

    Oid extension = getExtensionOfObject(ProcedureRelationId, call->funcid);
    if (!OidIsValid(extension) || extension != get_extension_oid(YZ_EXTENSION_NAME, true))
        return;

    Oid base_function = find_base_overload(call->funcid);
    if (base_function == call->funcid)
        return;

    Oid relid = yz_resolve_table_name(TextDatumGetCString(name->constvalue));
    call->funcid = base_function;
    *name =
        *makeConst(REGCLASSOID, -1, InvalidOid, sizeof(Oid), ObjectIdGetDatum(relid), false, true);
}

static bool bind_table_names(Node *node, void *context)
{
    if (!node)
        return false;
    if (IsA(node, Query))
        return query_tree_walker((Query *)node, bind_table_names, context, 0);
    if (IsA(node, FuncExpr))
        bind_table_name((FuncExpr *)node);
    return expression_tree_walker(node, bind_table_names, context);
}

YZ_HOT_PATH static void bind_view_query(ParseState *state, Query *query, YZ_JUMBLE_PARAMETER)
{
    if (next_analyze_hook)
        next_analyze_hook(state, query, jumble);

    if (query->utilityStmt && IsA(query->utilityStmt, CreateTableAsStmt)) {
        bind_table_names((Node *)((CreateTableAsStmt *)query->utilityStmt)->into->viewQuery,
                         nullptr);
    } else if (view_source_text && view_source_text == state->p_sourcetext) {
        view_source_text = nullptr;
        bind_table_names((Node *)query, nullptr);
    }
}

void yz_expect_view_query(const char *source_text)
{
    view_source_text = source_text;
}

void yz_overloads_init(void)
{
    next_analyze_hook = post_parse_analyze_hook;
    post_parse_analyze_hook = bind_view_query;
}
