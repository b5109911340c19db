/* Table access method callbacks that remove the index entries of dead rows. */
#ifndef YZ_AM_TABLEAM_VACUUM_H
#define YZ_AM_TABLEAM_VACUUM_H

#include "postgres.h"

#include "access/tableam.h"
#include "commands/vacuum.h"

#include "base/compat.h"

/* Implements relation_vacuum. */
void yz_relation_vacuum(Relation rel, YZ_VACUUM_PARAMETER, BufferAccessStrategy strategy);

/* Implements index_delete_tuples. Checks only the entries of `operation` marked as promising. */
TransactionId yz_index_delete_rows(Relation rel, TM_IndexDeleteOp *operation);

#endif
