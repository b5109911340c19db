/*
 * A storage manager driver that keeps each chunk as a file under test_smgr/ in the data directory.
 * It is an example for docs/smgr-driver.md, and uses nothing of yezzey but the installed header.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "storage/fd.h"

#include "smgr/driver.h"

PG_MODULE_MAGIC;

#define DIRECTORY "test_smgr"

static void report_file_error(const char *action, const YzChunk *chunk)
{
    ereport(ERROR, errcode_for_file_access(),
            errmsg("could not %s file \"%s\": %m", action, chunk->path));
}

/* The offsets of a rolled-back chunk are reused, so the file name is random instead. */
static void allocate_chunk(Relation rel, YzChunk *chunk)
{
    uint64 name;

    if (!pg_strong_random(&name, sizeof(name)))
        elog(ERROR, "could not generate a file name");
    snprintf(chunk->path, sizeof(chunk->path), DIRECTORY "/%016llx", (unsigned long long)name);
    chunk->stored_bytes = chunk->offset_finish - chunk->offset_start;
}

/* The file is durable on return, so this driver needs no sync(). */
static void write_chunk(Relation rel, const YzChunk *chunk, const char *data)
{
    if (MakePGDirectory(DIRECTORY) == 0)
        fsync_fname(".", true);

    int file = OpenTransientFile(chunk->path, O_WRONLY | O_CREAT | O_EXCL);

    errno = file < 0 ? errno : ENOSPC;
    if (file < 0 || write(file, data, chunk->stored_bytes) != chunk->stored_bytes)
        report_file_error("write", chunk);
    CloseTransientFile(file);
    fsync_fname(chunk->path, false);
    fsync_fname(DIRECTORY, true);
}

static void read_ranges(Relation rel, const YzChunkRange *ranges, int count)
{
    for (const YzChunkRange *range = ranges; range < ranges + count; range++) {
        int file = OpenTransientFile(range->chunk->path, O_RDONLY);

        errno = file < 0 ? errno : EIO;
        if (file < 0 || pread(file, range->buffer, range->length, range->offset) != range->length)
            report_file_error("read", range->chunk);
        CloseTransientFile(file);
    }
}

/* A production driver would record the file in a table, and delete it once no backup needs it. */
static void release_chunk(Oid relid, Oid relfilenode, const YzChunk *chunk)
{
    ereport(NOTICE, errmsg("released %s", chunk->path));
}

static const YzSmgrDriver driver = {.api_version = YZ_SMGR_API_VERSION,
                                    .name = "files",
                                    .place = allocate_chunk,
                                    .write = write_chunk,
                                    .read = read_ranges,
                                    .release = release_chunk};

PGDLLEXPORT void _PG_init(void); /* NOLINT(bugprone-reserved-identifier,readability-*) */

void _PG_init(void)
{
    yz_smgr_register(&driver);
}
