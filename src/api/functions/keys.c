/* The SQL function that rotates data keys. */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"

#include "keys/data_key.h"

PG_FUNCTION_INFO_V1(yz_rotate_keys);
Datum yz_rotate_keys(PG_FUNCTION_ARGS)
{
    PreventCommandIfReadOnly("yezzey_rotate_keys()");
    PG_RETURN_INT64(yz_data_key_rotate_all());
}
