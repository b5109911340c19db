/* Relies on a speculative heap tuple differing from a confirmed one only in t_ctid. */
#include "base/internals/speculative_insert.h"

#include "access/generic_xlog.h"
#include "access/htup_details.h"
#include "storage/bufmgr.h"

void yz_heap_confirm_without_decoding(Relation heap, ItemPointerData tid)
{
    Buffer buffer = ReadBuffer(heap, ItemPointerGetBlockNumber(&tid));

    LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);

    GenericXLogState *record = GenericXLogStart(heap);
    Page page = GenericXLogRegisterBuffer(record, buffer, 0);
    HeapTupleHeader header =
        (HeapTupleHeader)PageGetItem(page, PageGetItemId(page, ItemPointerGetOffsetNumber(&tid)));

    Assert(HeapTupleHeaderIsSpeculative(header));
    header->t_ctid = tid;
    GenericXLogFinish(record);
    UnlockReleaseBuffer(buffer);
}
