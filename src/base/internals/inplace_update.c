/*
 * Relies on the layout and the redo of XLOG_HEAP_INPLACE. Core's routine for this record is meant
 * for system catalogs and sends invalidations. A generic WAL record would copy and compare the
 * whole page for each row of a bulk DELETE.
 */
#include "base/internals/inplace_update.h"

#include "access/heapam_xlog.h"
#include "access/htup_details.h"
#include "access/xloginsert.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "base/compat.h"

void yz_heap_set_bits_in_place(Relation heap, ItemPointerData tid, Size offset, uint64 mask)
{
    Buffer buffer = ReadBuffer(heap, ItemPointerGetBlockNumber(&tid));
    Page page = BufferGetPage(buffer);
    xl_heap_inplace record;
    uint64 word;

    memset(&record, 0, sizeof(record));
    record.offnum = ItemPointerGetOffsetNumber(&tid);
    LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);

    ItemId item = PageGetItemId(page, record.offnum);
    HeapTupleHeader header = (HeapTupleHeader)PageGetItem(page, item);
    char *data = (char *)header + header->t_hoff;
    const uint32 data_size = ItemIdGetLength(item) - header->t_hoff;

    Assert(ItemIdIsNormal(item));
    Assert(offset + sizeof(word) <= data_size);
    memcpy(&word, data + offset, sizeof(word));
    word |= mask;

    START_CRIT_SECTION();
    memcpy(data + offset, &word, sizeof(word));
    MarkBufferDirty(buffer);
    if (RelationNeedsWAL(heap)) {
        XLogBeginInsert();
        XLogRegisterData((char *)&record, MinSizeOfHeapInplace);
        XLogRegisterBuffer(0, buffer, REGBUF_STANDARD);
        XLogRegisterBufData(0, data, data_size);

        XLogRecPtr lsn = XLogInsert(RM_HEAP_ID, XLOG_HEAP_INPLACE);

        PageSetLSN(page, lsn);
    }
    END_CRIT_SECTION();

    UnlockReleaseBuffer(buffer);
}
