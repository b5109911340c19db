/* The table access method callback for CLUSTER and VACUUM FULL. */
#ifndef YZ_AM_TABLEAM_CLUSTER_H
#define YZ_AM_TABLEAM_CLUSTER_H

#include "postgres.h"

#include "access/tableam.h"

#include "base/compat.h"

/* Implements relation_copy_for_cluster. Sorts for any B-tree `index`, whatever `use_sort` says. */
void yz_copy_for_cluster(Relation old_rel, Relation new_rel, Relation index, bool use_sort,
                         YZ_CLUSTER_HORIZON_PARAMETERS, TransactionId *xid_cutoff,
                         MultiXactId *multi_cutoff, double *row_count, double *removed_row_count,
                         double *recently_dead_row_count);

#endif
