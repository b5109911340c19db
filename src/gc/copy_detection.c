/*
 * An object's name has the server id and boot id of its writer, and an LSN. For each of its earlier
 * starts, this server knows the LSN at which its own history left that start. An object of such a
 * start at or beyond that LSN is not in this server's history: another copy of the data directory
 * kept running and wrote it. That copy may still reference objects, so it gets a pin.
 */
#include "gc/copy_detection.h"

#include "ownership/ownership.h"

YzCopyDetector yz_copy_detector_make(bool in_recovery)
{
    YzCopyDetector detector = {};

    if (!in_recovery) {
        detector.server_id = yz_server_get_id();
        detector.earlier_starts = yz_server_list_earlier_starts();
        detector.last_copy_lsns =
            palloc0(list_length(detector.earlier_starts) * sizeof(XLogRecPtr));
    }
    return detector;
}

/*
 * Returns the index in `starts` of `boot_id`, or else of the entry for all unrecorded starts, or
 * else -1.
 */
static int find_start_index(const List *starts, uint32 boot_id)
{
    int index = -1;
    ListCell *cell;

    foreach (cell, starts) {
        const YzEarlierStart *start = lfirst(cell);

        if (start->boot_id == boot_id || (index < 0 && start->boot_id == YZ_UNRECORDED_STARTS))
            index = foreach_current_index(cell);
    }
    return index;
}

void yz_copy_detector_check_object(YzCopyDetector *detector, const YzObjectName *name)
{
    if (name->server_id != detector->server_id || name->boot_id == yz_server_get_boot_id())
        return;

    int index = find_start_index(detector->earlier_starts, name->boot_id);

    if (index < 0)
        return;

    const YzEarlierStart *start = list_nth(detector->earlier_starts, index);

    if (name->lsn >= start->end_lsn)
        detector->last_copy_lsns[index] = Max(detector->last_copy_lsns[index], name->lsn);
}

void yz_copy_detector_pin_copies(const YzCopyDetector *detector)
{
    ListCell *cell;

    foreach (cell, detector->earlier_starts) {
        XLogRecPtr lsn = detector->last_copy_lsns[foreach_current_index(cell)];

        if (XLogRecPtrIsInvalid(lsn))
            continue;

        /* If the copy has the current token, this gives this server a new id, and a pin instead. */
        yz_ownership_register(false);
        if (yz_server_get_id() == detector->server_id)
            yz_ownership_pin_copy(lfirst(cell), lsn);
    }
}
