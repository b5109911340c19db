#include "yproxy/object_table.h"

#include <assert.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

static void *object_tree;

static int compare_objects(const void *left, const void *right)
{
    const YzObject *left_object = left;
    const YzObject *right_object = right;

    if (left_object->store != right_object->store)
        return (uintptr_t)left_object->store < (uintptr_t)right_object->store ? -1 : 1;
    if (left_object->size != right_object->size)
        return left_object->size < right_object->size ? -1 : 1;
    return strcmp(left_object->key, right_object->key);
}

YzObject *yz_object_table_acquire(YzStore *store, const char *key, int64_t size)
{
    YzObject **found = tfind(&(YzObject){store, key, size}, &object_tree, compare_objects);

    if (found)
        return yz_object_table_retain(*found);

    size_t key_size = strlen(key) + 1;
    YzObject *object = yz_check_allocation(malloc(sizeof(*object) + key_size));
    *object = (YzObject){yz_store_retain(store), memcpy(object + 1, key, key_size), size};
    yz_check_allocation(tsearch(object, &object_tree, compare_objects));
    return yz_object_table_retain(object);
}

YzObject *yz_object_table_retain(YzObject *object)
{
    object->reference_count++;
    return object;
}

void yz_object_table_release(YzObject *object)
{
    assert(object->reference_count > 0);

    if (--object->reference_count > 0)
        return;
    assert(LIST_EMPTY(&object->fetches) && LIST_EMPTY(&object->prefetches));
    tdelete(object, &object_tree, compare_objects);
    yz_store_release(object->store);
    free(object);
}
