/* The operations of an object store and their parameters, as backends send them to YProxy. */
#ifndef YZ_COMMON_REQUEST_TYPES_H
#define YZ_COMMON_REQUEST_TYPES_H

#include <stdint.h>

constexpr int YZ_MAX_PAGE_ENTRIES = 1000;
constexpr int YZ_TOKEN_SIZE = 64;
constexpr int YZ_CHECKSUM_SIZE = 48;
constexpr int64_t YZ_MAX_GET_BYTES = (int64_t)1024 * 1024; /* the size limit of YZ_OP_GET */

/* Each is listed with the YzStoreRequestParams fields that it uses and the results that it sets. */
typedef enum YzStoreOperation : int32_t {
    YZ_OP_GET,           /* key -> data, etag */
    YZ_OP_STAT,          /* key -> size, token */
    YZ_OP_PUT,           /* key, body, condition, token */
    YZ_OP_LIST,          /* key (a prefix), handle (a cursor), length (max entries) -> page */
    YZ_OP_LIST_UPLOADS,  /* key (a prefix), handle (a cursor) -> page */
    YZ_OP_DELETE,        /* key */
    YZ_OP_DELETE_MANY,   /* body (serialized keys) -> data (an entry per key not deleted) */
    YZ_OP_ABORT_UPLOAD,  /* key, handle */
    YZ_OP_READ,          /* key, object_size, offset, length -> calls of receive() */
    YZ_OP_BEGIN_UPLOAD,  /* key, token -> handle */
    YZ_OP_PUT_PART,      /* key, handle, part, body -> etag, checksum */
    YZ_OP_FINISH_UPLOAD, /* key, handle, body (each part's ETag and checksum), condition */
} YzStoreOperation;

/* Strings that `operation` does not use may be nullptr. */
typedef struct YzStoreRequestParams {
    YzStoreOperation operation;
    const char *key;
    const char *handle;
    const char *condition; /* nullptr for none, "" for "if absent", or the version to replace */
    const char *token;     /* stored with the object, to recognize an earlier attempt's write */
    const char *body;
    int64_t body_size;
    int64_t object_size;
    int64_t offset;
    int64_t length;
    int part_number;
    bool lists_whole_bucket;   /* filter the uploads locally: MinIO lists none by prefix */
    bool should_send_checksum; /* for the body of a write; set by the driver */
} YzStoreRequestParams;

#endif
