#include "am/base/relation_kind.h"

#include "access/htup_details.h"
#include "catalog/pg_am.h"
#include "utils/syscache.h"

TableAmRoutine yz_row_am_routine;
TableAmRoutine yz_column_am_routine;
bool yz_am_was_used;

bool yz_is_column_relation(Relation rel)
{
    return rel->rd_tableam == &yz_column_am_routine;
}

bool yz_is_ao_relation(Relation rel)
{
    return rel->rd_tableam == &yz_row_am_routine || yz_is_column_relation(rel);
}

bool yz_is_ao_method(Oid relam)
{
    if (relam < FirstNormalObjectId)
        return false;

    HeapTuple tuple = SearchSysCache1(AMOID, ObjectIdGetDatum(relam));
    if (!HeapTupleIsValid(tuple))
        return false;

    const char *name = NameStr(((Form_pg_am)GETSTRUCT(tuple))->amname);
    bool is_ao = strcmp(name, YZ_ROW_AM) == 0 || strcmp(name, YZ_COLUMN_AM) == 0;

    ReleaseSysCache(tuple);
    return is_ao;
}
