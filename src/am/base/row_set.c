#include "am/base/row_set.h"

#include "base/bitmap.h"

static constexpr int64 CONTAINER_ROWS = 65536;
static constexpr size_t CONTAINER_BYTES = CONTAINER_ROWS / 8;

static_assert(CONTAINER_ROWS % YZ_ROW_RANGE_ROWS == 0);

/*
 * A container is a bitmap of CONTAINER_ROWS row numbers, or nullptr if it is empty. Those that one
 * range covers completely share `full_container`.
 */
struct YzRowSet {
    MemoryContext context;
    uint64 **containers;
    int64 container_count;
    uint64 *full_container;
};

YzRowSet *yz_row_set_create(void)
{
    YzRowSet *set = palloc0(sizeof(YzRowSet));

    set->context = CurrentMemoryContext;
    set->containers = palloc(0);
    return set;
}

static uint64 **get_container_slot(YzRowSet *set, int64 row)
{
    Assert(row >= 0);

    int64 index = row / CONTAINER_ROWS;

    if (index >= set->container_count) {
        int64 new_count = Max(index + 1, set->container_count * 2);

        set->containers = repalloc(set->containers, new_count * sizeof(uint64 *));
        memset(set->containers + set->container_count, 0,
               (new_count - set->container_count) * sizeof(uint64 *));
        set->container_count = new_count;
    }
    return &set->containers[index];
}

static uint64 *get_or_create_container(YzRowSet *set, int64 row)
{
    uint64 **container = get_container_slot(set, row);

    if (*container == nullptr)
        *container = MemoryContextAllocZero(set->context, CONTAINER_BYTES);
    return *container;
}

void yz_row_set_add(YzRowSet *set, int64 row)
{
    yz_bitmap_set(get_or_create_container(set, row), row % CONTAINER_ROWS);
}

void yz_row_set_add_range(YzRowSet *set, int64 first_row, int64 last_row)
{
    for (int64 row = first_row; row <= last_row;) {
        if (row % CONTAINER_ROWS == 0 && last_row - row + 1 >= CONTAINER_ROWS) {
            if (set->full_container == nullptr)
                set->full_container = memset(MemoryContextAlloc(set->context, CONTAINER_BYTES),
                                             0xFF, CONTAINER_BYTES);
            *get_container_slot(set, row) = set->full_container;
            row += CONTAINER_ROWS;
        } else if (row % 64 == 0 && last_row - row + 1 >= 64) {
            get_or_create_container(set, row)[row % CONTAINER_ROWS / 64] = PG_UINT64_MAX;
            row += 64;
        } else {
            yz_row_set_add(set, row++);
        }
    }
}

void yz_row_set_add_mark(YzRowSet *set, const YzRowMarkRecord *mark)
{
    int64 first_row = mark->row_range * YZ_ROW_RANGE_ROWS;

    yz_row_range_bitmap_or(get_or_create_container(set, first_row) +
                               first_row % CONTAINER_ROWS / 64,
                           mark->row_bitmap);
}

bool yz_row_set_contains(const YzRowSet *set, int64 row)
{
    int64 index = row / CONTAINER_ROWS;

    return row >= 0 && index < set->container_count && set->containers[index] != nullptr &&
           yz_bitmap_test(set->containers[index], row % CONTAINER_ROWS);
}

int64 yz_row_set_next(const YzRowSet *set, int64 row)
{
    Assert(row >= 0);

    int64 first_bit = row % CONTAINER_ROWS;

    for (int64 index = row / CONTAINER_ROWS; index < set->container_count; index++, first_bit = 0) {
        int64 bit = set->containers[index]
                        ? yz_bitmap_next(set->containers[index], first_bit, CONTAINER_ROWS)
                        : CONTAINER_ROWS;

        if (bit < CONTAINER_ROWS)
            return index * CONTAINER_ROWS + bit;
    }
    return PG_INT64_MAX;
}
