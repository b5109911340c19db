#include "gc/candidate_file.h"

#include "fmgr.h"

#include "base/compat.h"
#include "ownership/ownership.h"
#include "ownership/state_file.h"

static constexpr char FILE_NAME[] = "garbage";
static constexpr int MAX_ENTRY_BYTES = 16384;

/* The first entry of the file. */
typedef struct FileHeader {
    uint64 server_id;
    YzSystemIdHistory system_ids;
} FileHeader;

static_assert(sizeof(FileHeader) == 264, "FileHeader is stored on disk");

struct YzGcCandidateFile {
    FILE *stream;
    bool is_from_this_server;
    char entry[MAX_ENTRY_BYTES];
};

YzGcCandidateFile *yz_candidate_file_open(YzSystemIdHistory *system_ids)
{
    FILE *stream = yz_state_file_open(FILE_NAME);
    FileHeader header;

    if (!stream)
        return nullptr;
    if (yz_state_file_read(stream, &header, sizeof(header)) != sizeof(header)) {
        FreeFile(stream);
        return nullptr;
    }

    YzGcCandidateFile *file = palloc(sizeof(YzGcCandidateFile));
    file->stream = stream;
    file->is_from_this_server = header.server_id == yz_server_get_id();
    *system_ids = header.system_ids;
    return file;
}

bool yz_candidate_file_next(YzGcCandidateFile *file, YzGcRecord *candidate)
{
    size_t size = file->is_from_this_server
                      ? yz_state_file_read(file->stream, file->entry, MAX_ENTRY_BYTES)
                      : 0;

    if (size == 0) {
        FreeFile(file->stream);
        pfree(file);
        return false;
    }
    yz_gc_record_decode(file->entry, size, candidate);
    return true;
}

YzGcCandidateFile *yz_candidate_file_create(const YzSystemIdHistory *system_ids)
{
    FileHeader header = {yz_server_get_id(), *system_ids};
    YzGcCandidateFile *file = palloc(sizeof(YzGcCandidateFile));

    file->stream = yz_state_file_create_temp(FILE_NAME);
    yz_state_file_write(file->stream, &header, sizeof(header));
    return file;
}

void yz_candidate_file_append(YzGcCandidateFile *file, const YzGcRecord *candidate)
{
    bytea *encoded = yz_gc_record_encode(candidate);
    size_t size = VARSIZE(encoded) - VARHDRSZ;

    Assert(candidate->kind == YZ_GC_CANDIDATE);
    if (size <= MAX_ENTRY_BYTES)
        yz_state_file_write(file->stream, VARDATA(encoded), size);
    pfree(encoded);
}

void yz_candidate_file_commit(YzGcCandidateFile *file)
{
    yz_state_file_commit(file->stream, FILE_NAME, FILE_NAME);
    pfree(file);
}
