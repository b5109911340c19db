/* The driver for S3 and compatible stores. */
#ifndef YZ_STORE_S3_S3_H
#define YZ_STORE_S3_S3_H

#include "store/store.h"

extern const YzStoreDriver yz_s3_driver;

/* Returns whether any request is waiting for credentials. */
bool yz_s3_is_waiting_for_credentials(void);

/* Sends or fails the requests that were waiting for credentials, once those are resolved. */
void yz_s3_poll(void);

#endif
