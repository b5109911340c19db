#include "common/list_entry.h"

void yz_store_entry_put(YzBuffer *buffer, const YzStoreEntry *entry)
{
    yz_buffer_put_string(buffer, entry->key);
    yz_buffer_put_int(buffer, entry->size);
    yz_buffer_put_string(buffer, entry->detail);
}

bool yz_store_entry_get(YzBufferReader *reader, YzStoreEntry *entry)
{
    if (reader->remaining_size == 0)
        return false;
    entry->key = yz_buffer_get_string(reader);
    entry->size = yz_buffer_get_int(reader);
    entry->detail = yz_buffer_get_string(reader);
    return !reader->is_malformed;
}
