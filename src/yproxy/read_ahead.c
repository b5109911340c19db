/*
 * A session has one list of prefetches, in the order in which they will be read. A prefetch is in
 * one of three states:
 *
 * 1. Pending: it has no fetch, and uses no buffer.
 * 2. Active: it has a fetch, and is in the `active` list of one reader.
 * 3. Consumed: all of it has been read. It stays briefly in the reader's `consumed` list, since
 *    adjacent reads overlap, and is then freed.
 *
 * Each reader activates prefetches from its `next` onward until they fill its window. The window
 * grows as the reader consumes data, up to an equal share of TOTAL_WINDOW_BYTES. When the reader
 * moves to another object, `next` follows it, and the prefetches that it skipped become pending
 * again if their memory is needed.
 */
#include "yproxy/read_ahead.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#include "yproxy/scheduler/limits.h"
#include "yproxy/scheduler/queue.h"

constexpr int64_t TOTAL_WINDOW_BYTES = 160 * YZ_MIB;
constexpr int64_t MAX_WINDOW_BYTES = 96 * YZ_MIB;
constexpr int64_t INITIAL_WINDOW_BYTES = 32 * YZ_MIB; /* small, so that LIMIT wastes little */
constexpr int64_t IDLE_READER_TIMEOUT_US = YZ_SECOND;

/*
 * Small fetches run in parallel and arrive sooner. Large ones are cheaper once a scan is far ahead.
 */
constexpr int64_t MIN_FETCH_BYTES = YZ_MIB;
constexpr int64_t MAX_FETCH_BYTES = 4 * YZ_MIB;
constexpr int FETCHES_PER_WINDOW = 24;

/* Freeing them writes to the cache, which at the end of a query would block all sessions. */
constexpr int MAX_CONSUMED_PREFETCHES = 256;

constexpr int MAX_SESSION_PREFETCHES = 100000;
constexpr int MAX_TOTAL_PREFETCHES = 250000;

/* The granularity at which the consumed parts of a prefetch are tracked. */
constexpr int64_t UNIT_BYTES = 8 * YZ_KIB;
constexpr int BITMAP_WORD_COUNT = MAX_FETCH_BYTES / UNIT_BYTES / 64;

typedef struct YzPrefetch YzPrefetch;

typedef struct PrefetchList {
    TAILQ_HEAD(PrefetchQueue, YzPrefetch) prefetches; /* least recently used first */
    int64_t byte_count;
    int prefetch_count;
} PrefetchList;

struct YzPrefetch {
    YzSession *session;
    YzObject *object;
    int64_t offset;
    int64_t end;
    int64_t scope;
    YzRequestClass class;
    bool is_consumed;
    uint64_t unread_bitmap[BITMAP_WORD_COUNT];
    YzFetch *fetch;     /* nullptr while it is pending */
    PrefetchList *list; /* nullptr while it is pending */
    TAILQ_ENTRY(YzPrefetch) session_link;
    TAILQ_ENTRY(YzPrefetch) list_link;
    LIST_ENTRY(YzPrefetch) object_link;
};

struct YzSessionReader {
    YzSession *session;
    YzPrefetch *next;            /* the next prefetch to activate */
    YzObject *recent_objects[2]; /* two, since a join may alternate between scans */
    PrefetchList active;
    PrefetchList consumed;
    int64_t bytes_read;
    int64_t last_activity_us;
    LIST_ENTRY(YzSessionReader) session_link;
    LIST_ENTRY(YzSessionReader) link;
};

struct YzSession {
    int64_t id;
    int reference_count;
    YzFlow *flow;
    struct PrefetchQueue prefetches;
    int prefetch_count;
    int64_t requested_bytes;
    LIST_HEAD(, YzSessionReader) readers;
    LIST_ENTRY(YzSession) link;
};

static LIST_HEAD(, YzSession) sessions;
static LIST_HEAD(, YzSessionReader) readers;
static int total_prefetch_count;
static int64_t fair_window_bytes = MAX_WINDOW_BYTES;

YzSession *yz_session_open(int64_t id)
{
    YzSession *session;

    LIST_FOREACH(session, &sessions, link)
    {
        if (session->id == id)
            break;
    }
    if (!session) {
        session = yz_check_allocation(calloc(1, sizeof(*session)));
        session->id = id;
        session->flow = yz_flow_create();
        TAILQ_INIT(&session->prefetches);
        LIST_INSERT_HEAD(&sessions, session, link);
    }
    session->reference_count++;
    return session;
}

void yz_session_release(YzSession *session)
{
    assert(session->reference_count > 0);

    if (--session->reference_count > 0)
        return;
    assert(LIST_EMPTY(&session->readers) && session->prefetch_count == 0);
    LIST_REMOVE(session, link);
    yz_flow_release(session->flow);
    free(session);
}

YzFlow *yz_session_get_flow(const YzSession *session)
{
    return session->flow;
}

/* Moves `prefetch` to the end of `list`, or out of its list if that is nullptr. */
static void move_prefetch(YzPrefetch *prefetch, PrefetchList *list)
{
    if (prefetch->list) {
        TAILQ_REMOVE(&prefetch->list->prefetches, prefetch, list_link);
        prefetch->list->byte_count -= prefetch->end - prefetch->offset;
        prefetch->list->prefetch_count--;
    }
    prefetch->list = list;
    if (list) {
        TAILQ_INSERT_TAIL(&list->prefetches, prefetch, list_link);
        list->byte_count += prefetch->end - prefetch->offset;
        list->prefetch_count++;
    }
}

static void deactivate_prefetch(YzPrefetch *prefetch)
{
    move_prefetch(prefetch, nullptr);
    if (prefetch->fetch)
        yz_fetch_release(prefetch->fetch);
    prefetch->fetch = nullptr;
}

static void free_prefetch(YzPrefetch *prefetch)
{
    YzSession *session = prefetch->session;
    YzSessionReader *reader;

    LIST_FOREACH(reader, &session->readers, session_link)
    {
        if (reader->next == prefetch)
            reader->next = TAILQ_NEXT(prefetch, session_link);
    }
    deactivate_prefetch(prefetch);
    TAILQ_REMOVE(&session->prefetches, prefetch, session_link);
    LIST_REMOVE(prefetch, object_link);
    yz_object_table_release(prefetch->object);
    free(prefetch);
    total_prefetch_count--;
    if (--session->prefetch_count == 0)
        session->requested_bytes = 0;
}

static void cancel_scope(YzSession *session, int64_t scope)
{
    for (YzPrefetch *prefetch = TAILQ_FIRST(&session->prefetches), *next; prefetch;
         prefetch = next) {
        next = TAILQ_NEXT(prefetch, session_link);
        if (scope == YZ_SCOPE_TRANSACTION || prefetch->scope == scope ||
            prefetch->scope == YZ_SCOPE_WORKER)
            free_prefetch(prefetch);
    }
}

void yz_read_ahead_cancel_scope(YzSessionReader *reader, int64_t scope)
{
    cancel_scope(reader->session, scope);
    if (reader->session->prefetch_count == 0)
        reader->bytes_read = 0;
}

YzSessionReader *yz_read_ahead_add_reader(YzSession *session)
{
    YzSessionReader *reader = yz_check_allocation(calloc(1, sizeof(*reader)));

    reader->session = session;
    TAILQ_INIT(&reader->active.prefetches);
    TAILQ_INIT(&reader->consumed.prefetches);
    LIST_INSERT_HEAD(&session->readers, reader, session_link);
    LIST_INSERT_HEAD(&readers, reader, link);
    return reader;
}

static void move_all_prefetches(PrefetchList *from, PrefetchList *to)
{
    while (!TAILQ_EMPTY(&from->prefetches))
        move_prefetch(TAILQ_FIRST(&from->prefetches), to);
}

void yz_read_ahead_remove_reader(YzSessionReader *reader)
{
    LIST_REMOVE(reader, session_link);
    LIST_REMOVE(reader, link);

    YzSessionReader *other_reader = LIST_FIRST(&reader->session->readers);
    if (other_reader) {
        move_all_prefetches(&reader->active, &other_reader->active);
        move_all_prefetches(&reader->consumed, &other_reader->consumed);
    } else {
        cancel_scope(reader->session, YZ_SCOPE_TRANSACTION);
    }
    for (int i = 0; i < 2; i++) {
        if (reader->recent_objects[i])
            yz_object_table_release(reader->recent_objects[i]);
    }
    free(reader);
}

/*
 * Sets the units of `prefetch` that overlap `offset` to `end` to `is_unread`. Returns whether any
 * of its units is unread.
 */
static bool mark_units(YzPrefetch *prefetch, int64_t offset, int64_t end, bool is_unread)
{
    assert(prefetch->end - prefetch->offset <= MAX_FETCH_BYTES);

    int64_t last_unit = (MIN(end, prefetch->end) - 1 - prefetch->offset) / UNIT_BYTES;
    uint64_t unread_bits = 0;

    for (int64_t unit = (MAX(offset, prefetch->offset) - prefetch->offset) / UNIT_BYTES;
         unit <= last_unit; unit++) {
        uint64_t bit = UINT64_C(1) << unit % 64;

        prefetch->unread_bitmap[unit / 64] =
            (prefetch->unread_bitmap[unit / 64] & ~bit) | (is_unread ? bit : 0);
    }
    for (int i = 0; i < BITMAP_WORD_COUNT; i++)
        unread_bits |= prefetch->unread_bitmap[i];
    return unread_bits != 0;
}

/*
 * Returns the unconsumed prefetch of `session` that contains `offset` of `object`. If there is
 * none, returns nullptr and lowers `*end` to the start of the next one.
 */
static YzPrefetch *find_prefetch(const YzSession *session, const YzObject *object, int64_t offset,
                                 int64_t *end)
{
    int64_t next_start = *end;
    YzPrefetch *prefetch;

    LIST_FOREACH(prefetch, &object->prefetches, object_link)
    {
        if (prefetch->session != session || prefetch->is_consumed)
            continue;
        if (prefetch->offset > offset)
            next_start = MIN(next_start, prefetch->offset);
        else if (offset < prefetch->end)
            return prefetch;
    }
    *end = next_start;
    return nullptr;
}

static int64_t choose_fetch_size(const YzSession *session)
{
    int64_t size = session->requested_bytes < INITIAL_WINDOW_BYTES
                       ? 0
                       : fair_window_bytes / FETCHES_PER_WINDOW;

    return MIN(MAX(MIN_FETCH_BYTES, MIN(size, MAX_FETCH_BYTES)), yz_limits_get_quantum_bytes());
}

/* Extends the last prefetch of `session` over `added`, if the two should be one request. */
static bool try_extend_last_prefetch(YzSession *session, const YzPrefetch *added)
{
    YzPrefetch *last_prefetch = TAILQ_LAST(&session->prefetches, PrefetchQueue);

    if (!last_prefetch || last_prefetch->fetch || last_prefetch->object != added->object ||
        last_prefetch->scope != added->scope || added->offset < last_prefetch->end ||
        added->offset - last_prefetch->end > YZ_MAX_COALESCE_GAP ||
        added->end - last_prefetch->offset > choose_fetch_size(session))
        return false;
    last_prefetch->end = added->end;
    mark_units(last_prefetch, added->offset, added->end, true);
    return true;
}

static void add_prefetch(YzSessionReader *reader, const YzPrefetch *added)
{
    YzSession *session = reader->session;

    if (!try_extend_last_prefetch(session, added)) {
        YzPrefetch *prefetch = yz_check_allocation(malloc(sizeof(*prefetch)));

        *prefetch = *added;
        mark_units(prefetch, prefetch->offset, prefetch->end, true);
        TAILQ_INSERT_TAIL(&session->prefetches, prefetch, session_link);
        LIST_INSERT_HEAD(&yz_object_table_retain(prefetch->object)->prefetches, prefetch,
                         object_link);
        session->prefetch_count++;
        total_prefetch_count++;
    }
    session->requested_bytes += added->end - added->offset;
    if (!reader->next)
        reader->next = TAILQ_LAST(&session->prefetches, PrefetchQueue);
}

void yz_read_ahead_add_range(YzSessionReader *reader, YzObject *object, int64_t offset,
                             int64_t length, int64_t scope, YzRequestClass class)
{
    assert(offset >= 0 && length > 0 && length <= object->size - offset);

    YzSession *session = reader->session;
    int64_t end = offset + length;
    YzPrefetch added = {session, object, .scope = scope, .class = MAX(class, YZ_CLASS_READ_AHEAD)};

    reader->last_activity_us = yz_get_monotonic_us();
    while (offset < end && session->prefetch_count < MAX_SESSION_PREFETCHES &&
           total_prefetch_count < MAX_TOTAL_PREFETCHES) {
        int64_t gap_end = end;
        const YzPrefetch *existing = find_prefetch(session, object, offset, &gap_end);

        if (existing) {
            offset = existing->end;
            continue;
        }

        int64_t fetch_count = howmany(gap_end - offset, choose_fetch_size(session));
        added.offset = offset;
        added.end = offset + howmany(gap_end - offset, fetch_count);
        add_prefetch(reader, &added);
        offset = added.end;
    }
}

static void activate_prefetch(YzSessionReader *reader, YzPrefetch *prefetch)
{
    assert(prefetch->fetch == nullptr && prefetch->list == nullptr);

    int64_t ignored_end = prefetch->end;

    prefetch->fetch = yz_fetch_find_shared(prefetch->object, prefetch->offset, &ignored_end);
    if (prefetch->fetch && yz_fetch_get_end(prefetch->fetch) < prefetch->end)
        deactivate_prefetch(prefetch);
    if (prefetch->fetch) {
        yz_counters[YZ_STAT_SHARED_READS]++;
        yz_task_promote(&prefetch->fetch->task, reader->session->flow, prefetch->class);
    } else {
        prefetch->fetch =
            yz_fetch_start(prefetch->object, prefetch->offset, prefetch->end - prefetch->offset, 0,
                           reader->session->flow, prefetch->class);
    }
    move_prefetch(prefetch, &reader->active);
}

static int64_t get_window_bytes(const YzSessionReader *reader)
{
    return MIN(fair_window_bytes, INITIAL_WINDOW_BYTES + 2 * reader->bytes_read);
}

static bool is_recent(const YzSessionReader *reader, const YzObject *object)
{
    return reader->recent_objects[0] == object || reader->recent_objects[1] == object;
}

/*
 * If `reader` has moved to another object, sets `reader->next` to the first of the consecutive
 * prefetches of that object that include `prefetch`.
 */
static void move_window(YzSessionReader *reader, YzPrefetch *prefetch)
{
    if (reader->recent_objects[0] == prefetch->object)
        return;
    if (reader->recent_objects[1])
        yz_object_table_release(reader->recent_objects[1]);
    reader->recent_objects[1] = reader->recent_objects[0];
    reader->recent_objects[0] = yz_object_table_retain(prefetch->object);
    for (YzPrefetch *previous = prefetch; previous && previous->object == prefetch->object;
         previous = TAILQ_PREV(previous, PrefetchQueue, session_link))
        reader->next = previous;
}

/* The reader needs a prefetch outside its full window, so it has skipped the oldest active ones. */
static void deactivate_skipped(YzSessionReader *reader)
{
    for (YzPrefetch *prefetch = TAILQ_FIRST(&reader->active.prefetches), *next;
         prefetch && reader->active.byte_count > get_window_bytes(reader) / 4; prefetch = next) {
        next = TAILQ_NEXT(prefetch, list_link);
        if (!is_recent(reader, prefetch->object))
            deactivate_prefetch(prefetch);
    }
}

void yz_read_ahead_demand_offset(YzSessionReader *reader, YzObject *object, int64_t offset,
                                 int64_t *end)
{
    YzPrefetch *prefetch = find_prefetch(reader->session, object, offset, end);

    reader->last_activity_us = yz_get_monotonic_us();
    if (!prefetch)
        return;
    move_window(reader, prefetch);
    if (prefetch->fetch && prefetch->fetch->is_shareable)
        return;
    deactivate_prefetch(prefetch);
    if (reader->active.byte_count + MAX_FETCH_BYTES > get_window_bytes(reader) ||
        !yz_fetch_has_spare_memory())
        deactivate_skipped(reader);
    if (yz_fetch_has_spare_memory())
        activate_prefetch(reader, prefetch);
}

void yz_read_ahead_consume_range(YzSessionReader *reader, YzObject *object, int64_t offset,
                                 int64_t length)
{
    reader->bytes_read += length;
    for (YzPrefetch *prefetch = LIST_FIRST(&object->prefetches), *next; prefetch; prefetch = next) {
        next = LIST_NEXT(prefetch, object_link);
        if (prefetch->session != reader->session || prefetch->end <= offset ||
            prefetch->offset >= offset + length)
            continue;
        prefetch->is_consumed = !mark_units(prefetch, offset, offset + length, false);
        if (prefetch->fetch)
            move_prefetch(prefetch, prefetch->is_consumed ? &reader->consumed : prefetch->list);
        else if (prefetch->is_consumed)
            free_prefetch(prefetch);
    }
}

static bool exceeds_consumed_limit(const PrefetchList *consumed)
{
    return consumed->prefetch_count > MAX_CONSUMED_PREFETCHES ||
           consumed->byte_count > MIN(fair_window_bytes, INITIAL_WINDOW_BYTES) / 4;
}

static void trim_reader(YzSessionReader *reader, int64_t now_us)
{
    const struct PrefetchQueue *active = &reader->active.prefetches;

    for (YzPrefetch *prefetch = TAILQ_FIRST(&reader->consumed.prefetches), *next;
         prefetch && exceeds_consumed_limit(&reader->consumed); prefetch = next) {
        next = TAILQ_NEXT(prefetch, list_link);
        free_prefetch(prefetch);
    }

    /* The fair share shrinks as readers are added, and an idle reader never consumes its excess. */
    if (now_us - reader->last_activity_us < IDLE_READER_TIMEOUT_US ||
        reader->active.byte_count <= fair_window_bytes)
        return;
    while (reader->active.byte_count > fair_window_bytes)
        deactivate_prefetch(TAILQ_LAST(active, PrefetchQueue));
    if (!TAILQ_EMPTY(active))
        reader->next = TAILQ_FIRST(active);
}

static void fill_window(YzSessionReader *reader)
{
    while (reader->next && yz_fetch_has_spare_memory()) {
        YzPrefetch *prefetch = reader->next;

        if (!prefetch->fetch) {
            if (reader->active.byte_count + prefetch->end - prefetch->offset >
                get_window_bytes(reader))
                return;
            activate_prefetch(reader, prefetch);
        }
        reader->next = TAILQ_NEXT(prefetch, session_link);
    }
}

bool yz_read_ahead_fill_windows(void)
{
    int64_t now_us = yz_get_monotonic_us();
    int scanning_count = 0;
    YzSessionReader *reader;

    LIST_FOREACH(reader, &readers, link)
    {
        scanning_count +=
            reader->next || reader->active.byte_count > 0 || reader->consumed.byte_count > 0;
    }
    fair_window_bytes = MIN(MAX_WINDOW_BYTES, TOTAL_WINDOW_BYTES / MAX(scanning_count, 1));
    LIST_FOREACH(reader, &readers, link)
    {
        trim_reader(reader, now_us);
        fill_window(reader);
    }
    return scanning_count > 0;
}
