/* The SQL functions and views that report where a table's bytes are. */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/pg_lsn.h"
#include "utils/tuplestore.h"

#include "am/base/metapage.h"
#include "am/base/relation_kind.h"
#include "am/catalog/options.h"
#include "am/read/relation.h"
#include "api/functions/arguments.h"
#include "api/functions/shards.h"
#include "api/settings.h"
#include "api/tables.h"
#include "catalog/expire_index.h"
#include "catalog/virtual_index.h"
#include "maintenance/subtransaction.h"
#include "proxy_client/client.h"

/* The delta store is reported as this segment. Segment files are numbered from 1. */
static constexpr int DELTA_SEGMENT = 0;
static constexpr int MAX_COLUMNS = 16;
static constexpr double BYTES_PER_GIGABYTE = 1024.0 * 1024 * 1024;

/* The sums over the chunks of one segment file. */
typedef struct SegmentTotals {
    int64 eof;
    int64 row_count;
    int64 modcount;
    int64 object_count;
    int64 local_bytes;
    int64 external_bytes; /* of live objects */
    int64 bloat_bytes;    /* of released objects that are not yet deleted */
} SegmentTotals;

/* The state of the report on one table. */
typedef struct Report {
    ReturnSetInfo *result;
    Relation rel;
    Snapshot snapshot;
    List *segments; /* of SegmentTotals, indexed by segment number */
} Report;

/* Adds the rows for the table of `report` to its result. */
typedef void (*ReportFunction)(Report *report);

/* Adds a row of `values` to the result. `nulls` may be nullptr if no column is null. */
static void put_row(Report *report, Datum *values, bool *nulls)
{
    Assert(report->result->setDesc->natts <= MAX_COLUMNS);

    bool no_nulls[MAX_COLUMNS] = {};

    tuplestore_putvalues(report->result->setResult, report->result->setDesc, values,
                         nulls ? nulls : no_nulls);
}

static SegmentTotals *get_segment_totals(Report *report, int32 segment_number)
{
    while (report->segments == NIL || list_length(report->segments) <= segment_number)
        report->segments = lappend(report->segments, palloc0(sizeof(SegmentTotals)));
    return list_nth(report->segments, segment_number);
}

typedef void (*ChunkVisitor)(Report *report, const YzChunk *chunk);

static void visit_chunks(Report *report, ChunkVisitor visit)
{
    int64 storage = yz_storage_get_id(report->rel);
    YzChunkScan scan;

    if (storage == YZ_NO_STORAGE)
        return;
    yz_chunk_scan_begin(&scan, storage, report->snapshot);
    while (yz_chunk_scan_next(&scan)) {
        CHECK_FOR_INTERRUPTS();
        visit(report, &scan.chunk);
    }
    yz_chunk_scan_end(&scan);
}

static void add_chunk_to_totals(Report *report, const YzChunk *chunk)
{
    SegmentTotals *segment = get_segment_totals(report, chunk->segment);

    segment->eof = Max(segment->eof, chunk->offset_finish);
    segment->modcount = Max(segment->modcount, chunk->modcount);
    segment->row_count += chunk->rows;
    if (yz_chunk_has_driver(chunk, YZ_REMOTE_DRIVER)) {
        segment->object_count++;
        segment->external_bytes += chunk->stored_bytes;
    } else {
        segment->local_bytes += yz_chunk_get_size(chunk);
    }
}

/*
 * Computes the segment totals of `report`, with the delta store and released objects. Returns the
 * table's size.
 */
static YzRelationSize compute_totals(Report *report)
{
    List *expired_list = yz_expire_index_get_bytes(RelationGetRelid(report->rel));
    YzRelationSize size;
    ListCell *cell;

    yz_relation_get_size(report->rel, report->snapshot, &size);
    get_segment_totals(report, DELTA_SEGMENT)->local_bytes = size.delta_bytes;
    visit_chunks(report, add_chunk_to_totals);
    foreach (cell, expired_list) {
        const YzExpiredBytes *expired = lfirst(cell);

        get_segment_totals(report, expired->segment)->bloat_bytes += expired->bytes;
    }
    return size;
}

static SegmentTotals sum_segments(const Report *report)
{
    SegmentTotals total = {};
    ListCell *cell;

    foreach (cell, report->segments) {
        const SegmentTotals *segment = lfirst(cell);

        total.object_count += segment->object_count;
        total.local_bytes += segment->local_bytes;
        total.external_bytes += segment->external_bytes;
        total.bloat_bytes += segment->bloat_bytes;
    }
    return total;
}

static Datum get_relid_datum(const Report *report)
{
    return ObjectIdGetDatum(RelationGetRelid(report->rel));
}

static void report_status(Report *report)
{
    compute_totals(report);

    SegmentTotals total = sum_segments(report);
    put_row(report,
            (Datum[]){get_relid_datum(report), Int32GetDatum(yz_segment_index),
                      Int64GetDatum(total.local_bytes), Int64GetDatum(total.external_bytes),
                      Int64GetDatum(total.bloat_bytes)},
            nullptr);
}

static void report_status_per_segment(Report *report)
{
    ListCell *cell;

    compute_totals(report);
    foreach (cell, report->segments) {
        const SegmentTotals *segment = lfirst(cell);

        if (segment->eof == 0 && segment->local_bytes == 0 && segment->bloat_bytes == 0)
            continue;
        put_row(report,
                (Datum[]){
                    get_relid_datum(report), Int32GetDatum(yz_segment_index),
                    Int32GetDatum(foreach_current_index(cell)), Int64GetDatum(segment->local_bytes),
                    Int64GetDatum(segment->external_bytes), Int64GetDatum(segment->bloat_bytes)},
                nullptr);
    }
}

static void put_object(Report *report, const YzChunk *chunk)
{
    if (!yz_chunk_has_driver(chunk, YZ_REMOTE_DRIVER))
        return;

    Datum local_bytes = Int64GetDatum(get_segment_totals(report, chunk->segment)->local_bytes);
    char *key = yz_proxy_get_full_key(chunk->path);
    text *path = cstring_to_text(key);

    put_row(report,
            (Datum[]){get_relid_datum(report), Int32GetDatum(yz_segment_index),
                      Int32GetDatum(chunk->segment), PointerGetDatum(path), local_bytes,
                      local_bytes, Int64GetDatum(chunk->stored_bytes)},
            nullptr);
    pfree(path);
    pfree(key);
}

static void report_objects(Report *report)
{
    visit_chunks(report, add_chunk_to_totals);
    visit_chunks(report, put_object);
}

static void put_index_entry(Report *report, const YzChunk *chunk)
{
    if (!yz_chunk_has_driver(chunk, YZ_REMOTE_DRIVER))
        return;

    text *path = cstring_to_text(chunk->path);
    put_row(report,
            (Datum[]){get_relid_datum(report), ObjectIdGetDatum(report->rel->rd_rel->relfilenode),
                      Int32GetDatum(chunk->segment), Int64GetDatum(chunk->offset_start),
                      Int64GetDatum(chunk->offset_finish), Int32GetDatum(chunk->key_id != 0),
                      Int32GetDatum(chunk->reused), Int64GetDatum(chunk->modcount),
                      LSNGetDatum(chunk->lsn), PointerGetDatum(path)},
            nullptr);
    pfree(path);
}

static void report_virtual_index(Report *report)
{
    visit_chunks(report, put_index_entry);
}

static void report_segment_files(Report *report)
{
    bool has_hidden_rows = yz_table_has_hidden_rows(RelationGetRelid(report->rel));
    ListCell *cell;

    visit_chunks(report, add_chunk_to_totals);
    foreach (cell, report->segments) {
        const SegmentTotals *segment = lfirst(cell);

        if (segment->eof > 0)
            put_row(report,
                    (Datum[]){Int32GetDatum(foreach_current_index(cell)),
                              Int64GetDatum(segment->eof), Int64GetDatum(segment->row_count),
                              Int64GetDatum(segment->modcount)},
                    (bool[]){false, false, has_hidden_rows, false});
    }
}

static void report_summary(Report *report)
{
    YzRelationSize size = compute_totals(report);
    SegmentTotals total = sum_segments(report);
    YzPolicy policy = yz_options_get_policy(yz_options_get_all(RelationGetRelid(report->rel)));
    double compression_ratio = (double)size.raw_bytes / (double)Max(size.stripe_bytes, 1);
    double gigabytes = (double)(total.external_bytes + total.bloat_bytes) / BYTES_PER_GIGABYTE;
    Datum values[] = {Float8GetDatum(compression_ratio),
                      CStringGetTextDatum(yz_policy_get_name(policy)),
                      Int64GetDatum(size.live_row_count),
                      Int64GetDatum(size.dead_row_count),
                      Int64GetDatum(size.delta_row_count),
                      Int64GetDatum(size.stripe_count),
                      Int64GetDatum(total.object_count),
                      Int64GetDatum(total.local_bytes),
                      Int64GetDatum(total.external_bytes),
                      Int64GetDatum(total.bloat_bytes),
                      Float8GetDatum(gigabytes * yz_storage_price)};
    bool has_hidden_rows = yz_table_has_hidden_rows(RelationGetRelid(report->rel));
    bool nulls[lengthof(values)] = {size.stripe_bytes == 0, false, has_hidden_rows, has_hidden_rows,
                                    has_hidden_rows};

    put_row(report, values, nulls);
}

/*
 * Calls `report_function` for `relid`, unless it has been dropped or converted. Releases its lock
 * on return, so that a report on many tables does not fill the lock table.
 */
static void report_table(FunctionCallInfo fcinfo, Oid relid, ReportFunction report_function)
{
    Report report = {.result = (ReturnSetInfo *)fcinfo->resultinfo,
                     .rel = try_relation_open(relid, AccessShareLock)};

    if (!report.rel)
        return;
    if (yz_table_is_append_optimized(relid)) {
        report.snapshot = yz_get_latest_snapshot();
        report_function(&report);
        UnregisterSnapshot(report.snapshot);
    }
    relation_close(report.rel, AccessShareLock);
}

/* Calls `report_function` for each leaf of the table that the arguments of `fcinfo` name. */
static Datum report_table_argument(FunctionCallInfo fcinfo, ReportFunction report_function)
{
    int next_argument;
    Oid relid = yz_get_table_argument(fcinfo, YZ_TABLE_READ, &next_argument);
    List *leaves = yz_table_list_leaves(relid, NoLock);
    ListCell *cell;

    InitMaterializedSRF(fcinfo, 0);
    if (yz_forward_to_shards(fcinfo, relid, next_argument))
        PG_RETURN_VOID();
    foreach (cell, leaves)
        report_table(fcinfo, lfirst_oid(cell), report_function);
    PG_RETURN_VOID();
}

static bool is_shown_in_views(Oid relid)
{
    return yz_table_is_append_optimized(relid) && yz_table_is_readable(relid) &&
           !isOtherTempNamespace(get_rel_namespace(relid));
}

/* Reads the first page of the table whose OID `argument` points to, if the table still exists. */
static void read_storage_id(void *argument)
{
    Oid relid = *(const Oid *)argument;
    Relation rel = try_relation_open(relid, AccessShareLock);

    if (!rel)
        return;
    if (yz_is_ao_relation(rel))
        yz_storage_get_id(rel);
    relation_close(rel, AccessShareLock);
}

/* Returns false, with a warning, if the file of `relid` is missing, corrupted or too new. */
static bool check_file_readable(Oid relid)
{
    ErrorData *error = yz_try_in_subtransaction(read_storage_id, &relid);

    if (!error)
        return true;
    if (error->sqlerrcode != ERRCODE_DATA_CORRUPTED && error->sqlerrcode != ERRCODE_IO_ERROR &&
        error->sqlerrcode != ERRCODE_UNDEFINED_FILE &&
        error->sqlerrcode != ERRCODE_FEATURE_NOT_SUPPORTED)
        ReThrowError(error);
    ereport(WARNING, errcode(error->sqlerrcode),
            errmsg("could not read the status of table \"%s\": %s", get_rel_name(relid),
                   error->message));
    return false;
}

/*
 * Calls `report_function` for the table whose OID is argument 0. Omits, without an error, a table
 * that has been dropped or that the user may not read. A table whose file is unreadable gets a row
 * of nulls if `has_row_per_table`, and otherwise no row.
 */
static Datum report_for_view(FunctionCallInfo fcinfo, ReportFunction report_function,
                             bool has_row_per_table)
{
    Oid relid = PG_GETARG_OID(0);

    InitMaterializedSRF(fcinfo, 0);
    if (!is_shown_in_views(relid))
        PG_RETURN_VOID();
    if (check_file_readable(relid)) {
        report_table(fcinfo, relid, report_function);
    } else if (has_row_per_table) {
        bool nulls[MAX_COLUMNS];

        memset(nulls, true, sizeof(nulls));
        put_row(&(Report){.result = (ReturnSetInfo *)fcinfo->resultinfo}, (Datum[MAX_COLUMNS]){},
                nulls);
    }
    PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(yz_relation_status);
Datum yz_relation_status(PG_FUNCTION_ARGS)
{
    return report_table_argument(fcinfo, report_status);
}

PG_FUNCTION_INFO_V1(yz_relation_status_per_segment);
Datum yz_relation_status_per_segment(PG_FUNCTION_ARGS)
{
    return report_table_argument(fcinfo, report_status_per_segment);
}

PG_FUNCTION_INFO_V1(yz_describe_objects);
Datum yz_describe_objects(PG_FUNCTION_ARGS)
{
    return report_table_argument(fcinfo, report_objects);
}

PG_FUNCTION_INFO_V1(yz_dump_virtual_index);
Datum yz_dump_virtual_index(PG_FUNCTION_ARGS)
{
    return report_table_argument(fcinfo, report_virtual_index);
}

PG_FUNCTION_INFO_V1(yz_view_virtual_index);
Datum yz_view_virtual_index(PG_FUNCTION_ARGS)
{
    return report_for_view(fcinfo, report_virtual_index, false);
}

PG_FUNCTION_INFO_V1(yz_view_segment_files);
Datum yz_view_segment_files(PG_FUNCTION_ARGS)
{
    return report_for_view(fcinfo, report_segment_files, false);
}

PG_FUNCTION_INFO_V1(yz_view_summary);
Datum yz_view_summary(PG_FUNCTION_ARGS)
{
    return report_for_view(fcinfo, report_summary, true);
}

PG_FUNCTION_INFO_V1(yz_view_policy);
Datum yz_view_policy(PG_FUNCTION_ARGS)
{
    Oid relid = PG_GETARG_OID(0);

    if (!is_shown_in_views(relid))
        PG_RETURN_NULL();
    PG_RETURN_INT32(yz_options_get_policy(yz_options_get_all(relid)));
}
