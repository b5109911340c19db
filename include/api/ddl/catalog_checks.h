/*
 * Protects the extension's catalogs from utility statements. Maintenance commands work or do
 * nothing, so that tools that visit every relation succeed. Changes of a catalog's definition are
 * rejected.
 */
#ifndef YZ_API_DDL_CATALOG_CHECKS_H
#define YZ_API_DDL_CATALOG_CHECKS_H

#include "postgres.h"

#include "nodes/nodes.h"

/*
 * Raises an error if `statement` would corrupt a catalog. Returns false if the caller must skip
 * `statement` and report success.
 */
[[nodiscard]] bool yz_check_catalog_statement(Node *statement);

#endif
