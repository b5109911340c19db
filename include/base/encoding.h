/* Text from the store or from another database, which may be invalid in this database's encoding.
 */
#ifndef YZ_BASE_ENCODING_H
#define YZ_BASE_ENCODING_H

#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

/* Returns the number of bytes before the first invalid character of `string`. */
[[nodiscard]] static inline int yz_get_valid_prefix_length(const char *string)
{
    return pg_encoding_verifymbstr(GetDatabaseEncoding(), string, (int)strlen(string));
}

/* Returns the valid prefix of `string` as a text datum. */
[[nodiscard]] static inline Datum yz_make_valid_text(const char *string)
{
    return PointerGetDatum(cstring_to_text_with_len(string, yz_get_valid_prefix_length(string)));
}

#endif
