/*
 * An encoding is `path`, `upload_id` and `reason`, each ending in a zero byte, and then the
 * fixed-size fields.
 */
#include "gc/gc_record.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"

#include "base/compat.h"

static constexpr size_t FIXED_FIELDS_BYTES = offsetof(YzGcRecord, path);

static_assert(FIXED_FIELDS_BYTES == 48, "YzGcRecord is stored on disk");

static void append_string(StringInfo buffer, const char *string)
{
    appendStringInfoString(buffer, string ? string : "");
    appendStringInfoChar(buffer, '\0');
}

bytea *yz_gc_record_encode(const YzGcRecord *record)
{
    StringInfoData buffer;

    Assert(record->path != nullptr);
    initStringInfo(&buffer);
    appendStringInfoSpaces(&buffer, VARHDRSZ);
    append_string(&buffer, record->path);
    append_string(&buffer, record->upload_id);
    append_string(&buffer, record->reason);
    appendBinaryStringInfo(&buffer, (const char *)record, FIXED_FIELDS_BYTES);
    SET_VARSIZE(buffer.data, buffer.len);
    return (bytea *)buffer.data;
}

void yz_gc_record_decode(const char *data, size_t size, YzGcRecord *record)
{
    memcpy(record, data + size - FIXED_FIELDS_BYTES, FIXED_FIELDS_BYTES);
    record->path = data;
    record->upload_id = record->path + strlen(record->path) + 1;
    record->reason = record->upload_id + strlen(record->upload_id) + 1;
}

Tuplesortstate *yz_gc_records_begin(void)
{
    return tuplesort_begin_datum(BYTEAOID, ByteaLessOperator, InvalidOid, false, work_mem, nullptr,
                                 TUPLESORT_RANDOMACCESS);
}

void yz_gc_records_add(Tuplesortstate *records, const YzGcRecord *record)
{
    bytea *encoded = yz_gc_record_encode(record);

    tuplesort_putdatum(records, PointerGetDatum(encoded), false);
    pfree(encoded);
}

bool yz_gc_records_next(Tuplesortstate *records, YzGcRecord *record)
{
    Datum value;
    bool is_null;

    CHECK_FOR_INTERRUPTS();
    if (!tuplesort_getdatum(records, true, true, &value, &is_null, nullptr))
        return false;

    bytea *encoded = DatumGetByteaPP(value);
    yz_gc_record_decode(VARDATA_ANY(encoded), VARSIZE_ANY_EXHDR(encoded), record);
    return true;
}
