/* Listings of the file:// store. */
#ifndef YZ_STORE_POSIX_LIST_H
#define YZ_STORE_POSIX_LIST_H

#include "store/store.h"

/*
 * Fills the result of `request`, a YZ_OP_LIST or YZ_OP_LIST_UPLOADS, with one page. Returns false
 * if that result is an error.
 */
bool yz_posix_list_page(YzStoreRequest *request);

#endif
