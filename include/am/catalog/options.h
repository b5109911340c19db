/* Table options, which live in pg_class.reloptions. */
#ifndef YZ_AM_CATALOG_OPTIONS_H
#define YZ_AM_CATALOG_OPTIONS_H

#include "postgres.h"

#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"
#include "utils/relcache.h"

#define YZ_OPTION_POLICY "offload_policy"
#define YZ_OPTION_COMPRESSTYPE "compresstype"
#define YZ_OPTION_COMPRESSLEVEL "compresslevel"
#define YZ_OPTION_SMGR "smgr"
#define YZ_OPTION_BLOOM_COLUMNS "bloom_columns"

/* Stored on partitioned tables only. The first two name the access method of new partitions. */
#define YZ_OPTION_APPENDONLY "appendonly"
#define YZ_OPTION_ORIENTATION "orientation"
#define YZ_OPTION_TIER_AFTER "tier_after"

/* The numbers are those of yezzey.offload_metadata.relpolicy. */
typedef enum YzPolicy : uint32 {
    YZ_POLICY_REMOTE_ALWAYS = 1,
    YZ_POLICY_CACHE_WRITES = 2,
    YZ_POLICY_LOCAL = 3
} YzPolicy;

typedef struct YzTableOptions {
    YzPolicy policy;
    int zstd_level;           /* 0 for no compression */
    NameData smgr;            /* a driver that replaces "local", or empty */
    Bitmapset *bloom_columns; /* attribute numbers; in the caller's memory context */
} YzTableOptions;

/* Fills in `*options` from the options of `rel` and the defaults. */
void yz_options_read(Relation rel, YzTableOptions *options);

/* Stores `policy` for the table or partitioned table `rel`. Needs ShareUpdateExclusiveLock. */
void yz_options_set_policy(Relation rel, YzPolicy policy);

/*
 * Returns the value of option `name` of table `relid`, or nullptr if it is not set or the table
 * does not exist. Needs no lock.
 */
char *yz_options_get(Oid relid, const char *name);

/*
 * Sets option `name` of table `relid`, or removes it if `value` is nullptr. Needs
 * ShareUpdateExclusiveLock.
 */
void yz_options_set(Oid relid, const char *name, const char *value);

/* Returns the extension's options of table `relid` as a list of DefElem. Needs no lock. */
List *yz_options_get_all(Oid relid);

/*
 * Replaces the extension's options of table `relid` with `options`, a list of DefElem. Needs
 * ShareUpdateExclusiveLock.
 */
void yz_options_set_all(Oid relid, List *options);

/* Returns the names of all the extension's options, as a list of DefElem without values. */
List *yz_options_list_names(void);

/* Returns the value of `name` in `options`, a list of DefElem, or nullptr. */
char *yz_options_find_value(List *options, const char *name);

/* Returns a copy of `options` with `name` set to `value`, or removed if `value` is nullptr. */
List *yz_options_replace(List *options, const char *name, const char *value);

/* Returns the policy in `options`, a list of DefElem; YZ_POLICY_LOCAL if there is none. */
YzPolicy yz_options_get_policy(List *options);

/* Splits `text`, a value of bloom_columns or nullptr, into a list of C strings. */
List *yz_column_names_parse(const char *text);

/* Joins the C strings `names` into a value of bloom_columns. Returns nullptr for NIL. */
char *yz_column_names_format(List *names);

/*
 * Replaces the column name `old_name` with `new_name` in the options of table `relid`, or removes
 * it if `new_name` is nullptr.
 */
void yz_options_rename_column(Oid relid, const char *old_name, const char *new_name);

/* Sets `*policy` from `text`, ignoring case and surrounding spaces. Returns false if invalid. */
[[nodiscard]] bool yz_policy_parse(const char *text, YzPolicy *policy);

/* Returns the option value that selects `policy`. */
const char *yz_policy_get_name(YzPolicy policy);

/* Returns the policy that yz_policy_parse finds in `text`, or raises an error. */
YzPolicy yz_policy_from_text(const char *text);

/* Returns a copy of `text` in lower case and without surrounding spaces. */
char *yz_keyword_normalize(const char *text);

/* Returns the access method of table `relid`, or InvalidOid if the table does not exist. */
Oid yz_table_get_access_method(Oid relid);

#endif
