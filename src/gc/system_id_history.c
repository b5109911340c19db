#include "gc/system_id_history.h"

#include "access/xlog.h"

#include "base/temp_context.h"
#include "ownership/object_name.h"

/* Returns the index of `system_id`, or else of the first unused entry, or else the array's size. */
static int find_entry_index(const YzSystemIdHistory *history, uint64 system_id)
{
    int index = 0;

    while (index < YZ_SYSTEM_ID_HISTORY_SIZE && history->system_ids[index] != system_id &&
           history->system_ids[index] != 0)
        index++;
    return index;
}

void yz_system_id_history_update(YzSystemIdHistory *history, Tuplesortstate *records)
{
    MemoryContext caller = yz_push_temp_context();
    YzGcRecord record;

    while (yz_gc_records_next(records, &record)) {
        YzObjectName name;

        if (record.kind != YZ_GC_STORED && yz_object_name_parse(record.path, &name)) {
            int index = find_entry_index(history, name.system_id);

            if (index < YZ_SYSTEM_ID_HISTORY_SIZE)
                history->system_ids[index] = name.system_id;
        }
        MemoryContextReset(CurrentMemoryContext);
    }
    yz_pop_temp_context(caller);
    tuplesort_rescan(records);
}

bool yz_system_id_history_contains(const YzSystemIdHistory *history, uint64 system_id)
{
    int index = find_entry_index(history, system_id);

    return system_id == GetSystemIdentifier() ||
           (index < YZ_SYSTEM_ID_HISTORY_SIZE && history->system_ids[index] != 0);
}
