#include "ownership/state_file.h"

#include <sys/stat.h>

#include "common/file_utils.h"
#include "port/pg_crc32c.h"

#include "base/compat.h"

#define STATE_DIRECTORY "yezzey_state"
static constexpr int FORMAT_VERSION = 1;

typedef struct EntryHeader {
    uint32 version;
    uint32 size;
    pg_crc32c checksum;
} EntryHeader;

static_assert(sizeof(EntryHeader) == 12, "stored in every state file");

[[noreturn]] static void report_file_error(const char *action, const char *path)
{
    ereport(ERROR, errcode_for_file_access(), errmsg("could not %s \"%s\": %m", action, path));
}

static pg_crc32c compute_checksum(const void *data, size_t size)
{
    pg_crc32c checksum;

    INIT_CRC32C(checksum);
    COMP_CRC32C(checksum, data, size);
    FIN_CRC32C(checksum);
    return checksum;
}

char *yz_state_file_get_path(const char *name)
{
    return psprintf(STATE_DIRECTORY "/%s", name);
}

FILE *yz_state_file_open(const char *name)
{
    const char *path = yz_state_file_get_path(name);
    FILE *file = AllocateFile(path, PG_BINARY_R);

    if (!file && errno != ENOENT)
        report_file_error("open file", path);
    return file;
}

size_t yz_state_file_read(FILE *file, void *buffer, size_t capacity)
{
    EntryHeader header;

    if (fread(&header, sizeof(header), 1, file) != 1 || header.version != FORMAT_VERSION ||
        header.size > capacity || fread(buffer, header.size, 1, file) != 1)
        return 0;
    return EQ_CRC32C(header.checksum, compute_checksum(buffer, header.size)) ? header.size : 0;
}

/* Base backups omit the file, because its name begins with PG_TEMP_FILE_PREFIX. */
static char *get_temp_path(const char *name)
{
    return psprintf(STATE_DIRECTORY "/" PG_TEMP_FILE_PREFIX "_%s", name);
}

FILE *yz_state_file_create_temp(const char *temp_name)
{
    const char *temp_path = get_temp_path(temp_name);

    if (MakePGDirectory(STATE_DIRECTORY) == 0)
        fsync_fname(".", true);
    else if (errno != EEXIST)
        report_file_error("create directory", STATE_DIRECTORY);

    FILE *file = AllocateFile(temp_path, PG_BINARY_W);
    if (!file)
        report_file_error("create file", temp_path);
    return file;
}

void yz_state_file_write(FILE *file, const void *data, size_t size)
{
    Assert(size > 0 && size <= PG_UINT32_MAX);

    EntryHeader header = {FORMAT_VERSION, (uint32)size, compute_checksum(data, size)};

    if (fwrite(&header, sizeof(header), 1, file) == 1)
        (void)fwrite(data, size, 1, file);
}

void yz_state_file_commit(FILE *file, const char *temp_name, const char *name)
{
    const char *temp_path = get_temp_path(temp_name);
    bool has_write_error = ferror(file) != 0;

    if (FreeFile(file) != 0 || has_write_error)
        report_file_error("write file", temp_path);
    durable_rename(temp_path, yz_state_file_get_path(name), ERROR);
}
