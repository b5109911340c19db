/* The physical size of a table's main fork. */
#ifndef YZ_AM_BASE_LOCAL_FILE_H
#define YZ_AM_BASE_LOCAL_FILE_H

#include "postgres.h"

#include "storage/block.h"
#include "utils/relcache.h"

/* Returns the physical length of `rel`'s file. RelationGetNumberOfBlocks gives the logical one. */
BlockNumber yz_local_get_page_count(Relation rel);

/* Extends the file of `rel` with zeroed pages to at least `page_count` pages. */
void yz_local_extend_file(Relation rel, BlockNumber page_count);

#endif
