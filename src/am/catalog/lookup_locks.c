#include "am/catalog/lookup_locks.h"

#include "am/catalog/delta.h"
#include "am/catalog/row_mark.h"
#include "am/catalog/stripes.h"

void yz_lock_lookup_catalogs(void)
{
    yz_delta_lock();
    yz_stripes_lock();
    yz_marks_lock();
}
