/* The SQL function with which update scripts add columns to a catalog. */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "catalog/add_columns.h"

PG_FUNCTION_INFO_V1(yz_add_catalog_columns);
Datum yz_add_catalog_columns(PG_FUNCTION_ARGS)
{
    PreventCommandIfReadOnly("yezzey.add_catalog_columns()");
    if (!superuser())
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("only a superuser can add columns to a catalog"));
    yz_catalog_add_columns(PG_GETARG_OID(0), text_to_cstring(PG_GETARG_TEXT_PP(1)));
    PG_RETURN_VOID();
}
