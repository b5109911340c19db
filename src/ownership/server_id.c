/*
 * Shared memory holds a copy of IDENTITY_FILE, under an LWLock. The first use of a role after a
 * start reads the file, gives the role a new id if the data directory or the timeline has changed,
 * and records the start. Every change is written to the file before shared memory, so no token is
 * used before it is durable.
 */
#include "ownership/server_id.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "common/controldata_utils.h"
#include "common/hashfn.h"
#include "common/string.h"
#include "miscadmin.h"

#include "base/compat.h"
#include "base/random.h"
#include "base/shmem.h"
#include "ownership/state_file.h"

static constexpr char IDENTITY_FILE[] = YZ_STATE_FILE_NOT_BACKED_UP "identity";
static constexpr char KERNEL_BOOT_ID_FILE[] = "/proc/sys/kernel/random/boot_id";
static constexpr int HOST_NAME_SIZE = 256;
static constexpr int MAX_EARLIER_STARTS = 256;
static constexpr int ROLE_COUNT = YZ_ROLE_PRIMARY + 1;

/* Hashed instead of the timeline, so that a standby keeps its id when it follows a new one. */
static constexpr TimeLineID RECOVERY_TIMELINE = 0;

typedef struct StoredIdentity {
    uint64 directory_hash; /* of the directory and timeline that `identity` belongs to */
    YzIdentity identity;
} StoredIdentity;

/* The contents of IDENTITY_FILE. */
typedef struct IdentityFile {
    StoredIdentity roles[ROLE_COUNT];
    uint32 boot_id; /* of the last start under the primary's id, or YZ_UNRECORDED_STARTS */
    int32 start_count;
    YzEarlierStart starts[MAX_EARLIER_STARTS]; /* oldest first */
} IdentityFile;

static_assert(sizeof(IdentityFile) == 6216, "stored in IDENTITY_FILE");

typedef struct SharedIdentity {
    LWLock lock;
    uint32 boot_id;
    XLogRecPtr start_checkpoint; /* the last checkpoint when shared memory was created */
    bool is_file_read;
    bool is_resolved[ROLE_COUNT]; /* whether file.roles[role] is valid for this directory */
    IdentityFile file;
} SharedIdentity;

static SharedIdentity *shared;

static uint64 hash_text(const char *text, uint64 seed)
{
    return hash_bytes_extended((const unsigned char *)text, (int)strlen(text), seed);
}

static struct stat stat_file(const char *path)
{
    struct stat file_status;

    if (stat(path, &file_status) != 0)
        ereport(ERROR, errcode_for_file_access(), errmsg("could not stat \"%s\": %m", path));
    return file_status;
}

static char *get_host_and_directory(void)
{
    char host[HOST_NAME_SIZE] = "";

    if (gethostname(host, sizeof(host) - 1) != 0)
        ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR), errmsg("could not get the host name: %m"));
    return psprintf("%s:%s", host, DataDir);
}

char *yz_make_printable(char *text)
{
    for (char *cursor = text; *cursor != '\0'; cursor++)
        if (*cursor < ' ' || *cursor > '~')
            *cursor = '?';
    return text;
}

char *yz_server_get_location(void)
{
    return yz_make_printable(get_host_and_directory());
}

/* With the host name in `location`, this is the id under which version 1.0 wrote its records. */
static uint64 hash_directory(const char *location, TimeLineID timeline)
{
    return hash_text(
        psprintf("%s " UINT64_FORMAT " %u", location, (uint64)stat_file(DataDir).st_ino, timeline),
        GetSystemIdentifier());
}

/*
 * Returns the id that a copy of `server_id` takes if it continued the start `boot_id`. It is
 * deterministic, so that the copy finds a pin that the other server has created for it.
 */
static uint64 derive_copy_id(uint64 server_id, uint32 boot_id)
{
    return hash_bytes_uint32_extended(boot_id, server_id);
}

/* A missing or corrupted file gives no token, which is safe: such a server is never the owner. */
static void read_identity_file(IdentityFile *contents)
{
    FILE *file = yz_state_file_open(IDENTITY_FILE);

    if (!file || yz_state_file_read(file, contents, sizeof(*contents)) != sizeof(*contents))
        *contents = (IdentityFile){};
    if (file)
        FreeFile(file);
}

static void write_identity_file(const IdentityFile *contents)
{
    Assert(LWLockHeldByMeInMode(&shared->lock, LW_EXCLUSIVE));

    FILE *file = yz_state_file_create_temp(IDENTITY_FILE);

    yz_state_file_write(file, contents, sizeof(*contents));
    yz_state_file_commit(file, IDENTITY_FILE, IDENTITY_FILE);
    shared->file = *contents;
}

/*
 * Appends the previous start to `contents`. The current one continues its WAL from the end of
 * recovery, or from the checkpoint of a clean shutdown.
 */
static void record_start(IdentityFile *contents)
{
    if (contents->start_count == MAX_EARLIER_STARTS)
        memmove(&contents->starts[0], &contents->starts[1],
                --contents->start_count * sizeof(YzEarlierStart));
    contents->starts[contents->start_count++] = (YzEarlierStart){
        .boot_id = contents->boot_id,
        .end_lsn = Max(shared->start_checkpoint, GetXLogReplayRecPtr(nullptr)),
        .copy_server_id =
            derive_copy_id(contents->roles[YZ_ROLE_PRIMARY].identity.server_id, contents->boot_id),
    };
    contents->boot_id = shared->boot_id;
}

/* Acquires the lock exclusively, and makes shared->file valid for `role`. */
static void lock_identity(YzServerRole role)
{
    Assert(role == YZ_ROLE_STANDBY || !RecoveryInProgress());
    LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
    if (shared->is_resolved[role])
        return;
    if (!shared->is_file_read)
        read_identity_file(&shared->file);
    shared->is_file_read = true;

    TimeLineID timeline = role == YZ_ROLE_STANDBY ? RECOVERY_TIMELINE : GetWALInsertionTimeLine();
    uint64 directory_hash = hash_directory(DataDir, timeline);
    IdentityFile contents = shared->file;

    if (contents.roles[role].directory_hash != directory_hash) {
        contents.roles[role] = (StoredIdentity){
            directory_hash, {.server_id = hash_directory(get_host_and_directory(), timeline)}};
        if (role == YZ_ROLE_PRIMARY) {
            contents.boot_id = YZ_UNRECORDED_STARTS;
            contents.start_count = 0;
        }
    }
    if (role == YZ_ROLE_PRIMARY)
        record_start(&contents);
    write_identity_file(&contents);
    shared->is_resolved[role] = true;
}

YzServerRole yz_server_get_role(void)
{
    return RecoveryInProgress() ? YZ_ROLE_STANDBY : YZ_ROLE_PRIMARY;
}

YzIdentity yz_server_get_identity(YzServerRole role)
{
    lock_identity(role);
    YzIdentity identity = shared->file.roles[role].identity;
    LWLockRelease(&shared->lock);
    return identity;
}

uint64 yz_server_get_id(void)
{
    return yz_server_get_identity(yz_server_get_role()).server_id;
}

uint32 yz_server_get_boot_id(void)
{
    return shared->boot_id;
}

bool yz_server_has_boot_id(uint32 boot_id)
{
    bool is_found = boot_id == shared->boot_id;

    lock_identity(YZ_ROLE_PRIMARY);
    for (int i = 0; i < shared->file.start_count; i++)
        is_found |= shared->file.starts[i].boot_id == boot_id;
    LWLockRelease(&shared->lock);
    return is_found;
}

YzToken yz_server_advance_token(YzServerRole role, uint64 generation)
{
    lock_identity(role);
    IdentityFile contents = shared->file;
    YzToken *token = &contents.roles[role].identity.token;

    if (token->generation <= generation) {
        *token = (YzToken){generation + 1, shared->boot_id, (uint32)yz_generate_random_id()};
        write_identity_file(&contents);
    }
    LWLockRelease(&shared->lock);
    return *token;
}

void yz_server_fork_id(YzServerRole role)
{
    lock_identity(role);
    IdentityFile contents = shared->file;
    YzIdentity *identity = &contents.roles[role].identity;

    *identity = (YzIdentity){derive_copy_id(identity->server_id, identity->token.boot_id),
                             {1, shared->boot_id, (uint32)yz_generate_random_id()}};
    if (role == YZ_ROLE_PRIMARY)
        contents.start_count = 0;
    write_identity_file(&contents);
    LWLockRelease(&shared->lock);
}

List *yz_server_list_earlier_starts(void)
{
    YzEarlierStart *copies = palloc(sizeof(shared->file.starts));
    List *starts = NIL;

    lock_identity(YZ_ROLE_PRIMARY);
    for (int i = 0; i < shared->file.start_count; i++) {
        copies[i] = shared->file.starts[i];
        starts = lappend(starts, &copies[i]);
    }
    LWLockRelease(&shared->lock);
    return starts;
}

void yz_server_accept_earlier_start(uint64 copy_server_id)
{
    lock_identity(YZ_ROLE_PRIMARY);
    IdentityFile contents = shared->file;

    for (int i = 0; i < contents.start_count; i++)
        if (contents.starts[i].copy_server_id == copy_server_id) {
            contents.starts[i].end_lsn = PG_UINT64_MAX;
            write_identity_file(&contents);
        }
    LWLockRelease(&shared->lock);
}

uint64 yz_server_get_file_id(const char *path)
{
    struct stat file_status = stat_file(path);
    FILE *file = AllocateFile(KERNEL_BOOT_ID_FILE, PG_BINARY_R);
    char *kernel_boot_id = file ? pg_get_line(file, nullptr) : nullptr;

    if (file)
        FreeFile(file);

    /* Without the kernel's boot id, no earlier start can be shown to have stopped. */
    return hash_text(psprintf(UINT64_FORMAT " " UINT64_FORMAT, (uint64)file_status.st_dev,
                              (uint64)file_status.st_ino),
                     kernel_boot_id ? hash_text(kernel_boot_id, 0) : shared->boot_id);
}

char *yz_server_id_to_text(uint64 server_id)
{
    return psprintf("%016" PRIx64, server_id);
}

bool yz_server_id_parse(const char *text, uint64 *server_id)
{
    *server_id = strtou64(text, nullptr, 16);
    return pg_strcasecmp(text, yz_server_id_to_text(*server_id)) == 0;
}

static Size get_shared_size(void)
{
    return sizeof(SharedIdentity);
}

static void initialize_shared(void)
{
    bool has_valid_checksum; /* the server has checked that already */
    ControlFileData *control = get_controlfile(".", &has_valid_checksum);

    yz_shmem_init_lwlock(&shared->lock, "YezzeyIdentity");
    shared->boot_id = (uint32)yz_generate_random_id() | 1;
    shared->start_checkpoint = control->checkPoint;
    pfree(control);
}

void yz_server_id_init(void)
{
    yz_shmem_request("yezzey identity", get_shared_size, (void **)&shared, initialize_shared);
}
