/* The handler functions of the access methods ao_row and ao_column. */
#include "postgres.h"

#include "fmgr.h"

#include "am/base/relation_kind.h"

PG_FUNCTION_INFO_V1(yz_ao_row_handler);
Datum yz_ao_row_handler(PG_FUNCTION_ARGS)
{
    yz_am_was_used = true;
    PG_RETURN_POINTER(&yz_row_am_routine);
}

PG_FUNCTION_INFO_V1(yz_ao_column_handler);
Datum yz_ao_column_handler(PG_FUNCTION_ARGS)
{
    yz_am_was_used = true;
    PG_RETURN_POINTER(&yz_column_am_routine);
}
