#include "base/random.h"

int64 yz_generate_random_id(void)
{
    int64 id = 0;

    while (id == 0) {
        if (!pg_strong_random(&id, sizeof(id)))
            elog(ERROR, "could not generate a random number");
        id &= PG_INT64_MAX;
    }
    return id;
}
