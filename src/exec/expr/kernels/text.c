/*
 * Kernels for bytewise equality of strings and UUIDs, for LIKE with a constant pattern whose only
 * wildcard is %, and for string lengths.
 */
#include "postgres.h"

#include "base/compat.h"
#include "catalog/pg_type.h"
#include "exec/expr/comparison.h"
#include "exec/expr/expr_node.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

static const YzVector *evaluate_equality(YzFunctionCall *call, YzArena *arena,
                                         const YzVector *const *arguments)
{
    const uint32 row_count = arguments[0]->row_count;
    const int length = yz_call_get_argument(call, 0)->type.length;
    const Datum *left = yz_vector_get_datums(arena, arguments[0]);
    const Datum *right = yz_vector_get_datums(arena, arguments[1]);
    const uint8 *nulls = yz_mask_or(arena, arguments[0]->nulls, arguments[1]->nulls, row_count);
    uint8 *mask = yz_mask_fill(arena, false, row_count);

    for (uint32 i = 0; i < row_count; i++) {
        const char *a = DatumGetPointer(left[i]);
        const char *b = DatumGetPointer(right[i]);

        if (nulls != nullptr && nulls[i])
            continue;
        if (length > 0)
            mask[i] = memcmp(a, b, length) == 0;
        else
            mask[i] = VARSIZE(a) == VARSIZE(b) && memcmp(a, b, VARSIZE(a)) == 0;
    }
    if (call->operation == YZ_NOT_EQUAL_STRATEGY)
        mask = yz_mask_not(arena, mask, row_count);
    return yz_make_bool_vector(arena, row_count, mask, nulls);
}

typedef struct Substring {
    const char *bytes;
    Size length;
} Substring;

/* Like memmem, whose setup takes longer than the search of a short string. */
static const char *find_substring(const char *start, const char *end, Substring needle)
{
    if (needle.length == 0)
        return start;
    while ((Size)(end - start) >= needle.length) {
        start = memchr(start, needle.bytes[0], end - start - needle.length + 1);
        if (start == nullptr || (start[needle.length - 1] == needle.bytes[needle.length - 1] &&
                                 memcmp(start, needle.bytes, needle.length) == 0))
            return start;
        start++;
    }
    return nullptr;
}

/* `literals` are the parts of the pattern before, between and after its percent signs. */
static bool is_like_match(const char *value, const Substring *literals, int literal_count)
{
    Assert(literal_count >= 2);

    const Substring first = literals[0];
    const Substring last = literals[literal_count - 1];
    const char *start = VARDATA(value);
    const char *end = value + VARSIZE(value);

    if ((Size)(end - start) < first.length + last.length ||
        (first.length > 0 && memcmp(start, first.bytes, first.length) != 0) ||
        (last.length > 0 && memcmp(end - last.length, last.bytes, last.length) != 0))
        return false;
    start += first.length;
    end -= last.length;
    for (int i = 1; i < literal_count - 1; i++) {
        start = find_substring(start, end, literals[i]);
        if (start == nullptr)
            return false;
        start += literals[i].length;
    }
    return true;
}

static const YzVector *evaluate_like(YzFunctionCall *call, YzArena *arena,
                                     const YzVector *const *arguments)
{
    const YzVector *strings = arguments[0];

    if (!yz_vector_is_constant(arguments[1]))
        return nullptr;

    const char *pattern = TextDatumGetCString(yz_vector_get_non_null_datum(arena, arguments[1], 0));

    if (strpbrk(pattern, "_\\") != nullptr || strchr(pattern, '%') == nullptr)
        return nullptr;

    Substring *literals = YZ_ARRAY(arena, Substring, strlen(pattern) + 1);
    const Datum *values = yz_vector_get_datums(arena, strings);
    uint8 *mask = YZ_ARRAY(arena, uint8, strings->row_count);
    int literal_count = 0;

    do {
        literals[literal_count] = (Substring){pattern, strcspn(pattern, "%")};
        pattern += literals[literal_count++].length;
    } while (*pattern++ == '%');
    for (uint32 i = 0; i < strings->row_count; i++) {
        CHECK_FOR_INTERRUPTS();
        mask[i] = !yz_vector_is_null(strings, i) &&
                  is_like_match(DatumGetPointer(values[i]), literals, literal_count) ==
                      (call->function == F_TEXTLIKE);
    }
    return yz_make_bool_vector(arena, strings->row_count, mask, strings->nulls);
}

static inline Size count_continuation_bytes(const uint8 *bytes, Size length)
{
    uint32 count = 0;

    for (Size i = 0; i < length; i++)
        count += (bytes[i] & 0xC0) == 0x80;
    return count;
}

static const YzVector *evaluate_length(YzFunctionCall *call, YzArena *arena,
                                       const YzVector *const *arguments)
{
    const YzVector *strings = arguments[0];
    const Datum *values = yz_vector_get_datums(arena, strings);
    const bool is_utf8 = GetDatabaseEncoding() == PG_UTF8 && call->function != F_OCTET_LENGTH_TEXT;
    int64 *lengths = YZ_ZEROS(arena, int64, strings->row_count);

    for (uint32 i = 0; i < strings->row_count; i++) {
        if (yz_vector_is_null(strings, i))
            continue;

        const char *value = DatumGetPointer(values[i]);
        Size length = VARSIZE(value) - VARHDRSZ;

        if (is_utf8)
            length -= count_continuation_bytes((const uint8 *)VARDATA(value), length);
        lengths[i] = (int64)length;
    }
    return yz_make_flat_vector(arena, YZ_KIND_INT, strings->row_count, lengths, strings->nulls);
}

void yz_choose_text_kernel(YzFunctionCall *call)
{
    Oid type = yz_call_get_argument(call, 0)->type.oid;
    int strategy = yz_get_operator_strategy(call->opno);

    /* In these encodings no character's bytes occur inside another's. */
    bool is_byte_searchable =
        GetDatabaseEncoding() == PG_UTF8 || pg_database_encoding_max_length() == 1;

    if (strategy == BTEqualStrategyNumber || strategy == YZ_NOT_EQUAL_STRATEGY) {
        if (type != yz_call_get_argument(call, 1)->type.oid ||
            !yz_equality_is_bytewise(type, call->collation))
            return;
        call->kernel = evaluate_equality;
        call->operation = strategy;
    } else if (call->function == F_TEXTLIKE || call->function == F_TEXTNLIKE) {
        if (!is_byte_searchable || !yz_equality_is_bytewise(TEXTOID, call->collation))
            return;
        call->kernel = evaluate_like;
    } else if (call->function == F_OCTET_LENGTH_TEXT ||
               (is_byte_searchable &&
                (call->function == F_LENGTH_TEXT || call->function == F_CHAR_LENGTH_TEXT))) {
        call->kernel = evaluate_length;
    } else {
        return;
    }
    call->is_kernel_expensive = true;
}
