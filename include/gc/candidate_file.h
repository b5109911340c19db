/*
 * The state file that lists the candidates: the unreferenced objects that the last collection kept.
 * Losing it only postpones deletes, so corrupted entries are skipped, as are all entries of a file
 * that another server wrote.
 */
#ifndef YZ_GC_CANDIDATE_FILE_H
#define YZ_GC_CANDIDATE_FILE_H

#include "gc/gc_record.h"
#include "gc/system_id_history.h"

typedef struct YzGcCandidateFile YzGcCandidateFile;

/*
 * Opens the file for reading, and sets `system_ids` to the history that it stores. Returns nullptr,
 * leaving `system_ids` unchanged, if the file is missing or its header is corrupted.
 */
YzGcCandidateFile *yz_candidate_file_open(YzSystemIdHistory *system_ids);

/*
 * Reads the next entry of `file` into `candidate`, whose strings are valid until the next call. At
 * the end, closes and frees `file` and returns false.
 */
[[nodiscard]] bool yz_candidate_file_next(YzGcCandidateFile *file, YzGcRecord *candidate);

/* Starts a new file that stores `system_ids`. The caller must hold the collection lock. */
YzGcCandidateFile *yz_candidate_file_create(const YzSystemIdHistory *system_ids);

/* Appends `candidate` to the new `file`, unless its encoding is too long for an entry. */
void yz_candidate_file_append(YzGcCandidateFile *file, const YzGcRecord *candidate);

/* Durably replaces the previous file with the new `file`, and frees `file`. */
void yz_candidate_file_commit(YzGcCandidateFile *file);

#endif
