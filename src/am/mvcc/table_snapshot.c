#include "am/mvcc/table_snapshot.h"

#include "am/base/metapage.h"
#include "am/mvcc/serializable.h"
#include "am/write/write_buffer.h"
#include "catalog/snapshot_age.h"

YzTableSnapshot yz_make_table_snapshot(Relation rel, Snapshot snapshot)
{
    yz_write_buffers_flush_table(RelationGetRelid(rel), snapshot->curcid);
    return (YzTableSnapshot){rel, yz_storage_get_id(rel), snapshot, false};
}

/* Returns true if `table_snapshot` sees `xact`; otherwise reports any serialization conflict. */
static bool check_xact_visible(const YzTableSnapshot *table_snapshot, const YzXactInfo *xact)
{
    if (yz_xact_is_visible(xact, table_snapshot->snapshot))
        return true;
    if (table_snapshot->is_serializable)
        yz_check_serializable_conflict_out(table_snapshot->rel, xact, table_snapshot->snapshot);
    return false;
}

/* Exempts yz_get_latest_snapshot, whose users either lock maintenance out or only estimate. */
static void check_snapshot_age(const YzTableSnapshot *table_snapshot)
{
    if (table_snapshot->snapshot->curcid != InvalidCommandId)
        yz_check_snapshot_age(table_snapshot->storage, table_snapshot->snapshot);
}

bool yz_table_snapshot_next_stripe(const YzTableSnapshot *table_snapshot, YzStripeScan *scan)
{
    while (yz_stripe_scan_next(scan)) {
        const YzTupleXacts *xacts = &scan->tuple.xacts;

        if ((scan->tuple.stripe.moved || check_xact_visible(table_snapshot, &xacts->inserter)) &&
            yz_tuple_is_visible(xacts, table_snapshot->snapshot))
            return true;
    }
    check_snapshot_age(table_snapshot);
    return false;
}

bool yz_table_snapshot_next_delta(const YzTableSnapshot *table_snapshot, YzDeltaScan *scan)
{
    while (yz_delta_scan_next(scan)) {
        if (check_xact_visible(table_snapshot, &scan->xacts.inserter) &&
            !yz_xact_is_visible(&scan->xacts.deleter, table_snapshot->snapshot))
            return true;
    }
    check_snapshot_age(table_snapshot);
    return false;
}

bool yz_table_snapshot_next_tombstone(const YzTableSnapshot *table_snapshot, YzRowMarkScan *scan)
{
    while (yz_mark_scan_next(scan)) {
        if (yz_mark_is_tombstone(scan->mark.kind) &&
            check_xact_visible(table_snapshot, &scan->xact) &&
            !yz_xact_is_visible(&scan->xacts.deleter, table_snapshot->snapshot))
            return true;
    }
    check_snapshot_age(table_snapshot);
    return false;
}

List *yz_table_snapshot_list_stripes(const YzTableSnapshot *table_snapshot)
{
    List *stripes = NIL;
    YzStripeScan scan;

    yz_stripe_scan_begin(&scan, table_snapshot->storage);
    while (yz_table_snapshot_next_stripe(table_snapshot, &scan))
        stripes =
            lappend(stripes, memcpy(palloc(sizeof(scan.tuple)), &scan.tuple, sizeof(scan.tuple)));
    yz_stripe_scan_end(&scan);
    return stripes;
}
