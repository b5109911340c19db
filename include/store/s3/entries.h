/* Parses the documents that contain entries: listings, and the result of a batch delete. */
#ifndef YZ_STORE_S3_ENTRIES_H
#define YZ_STORE_S3_ENTRIES_H

#include "store/store.h"

/*
 * Fills the result of `request` from `document`. Returns false if that is malformed, or is not the
 * kind of document that the operation returns.
 */
[[nodiscard]] bool yz_s3_parse_entries(const YzBuffer *document, YzStoreRequest *request);

#endif
