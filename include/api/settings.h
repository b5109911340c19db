/* Settings that belong to no lower layer. */
#ifndef YZ_API_SETTINGS_H
#define YZ_API_SETTINGS_H

/* yezzey.segment_index: this server's number in a sharded cluster, reported as segindex. */
extern int yz_segment_index;

/* yezzey.storage_price: the price of the object store, per gigabyte and month. */
extern double yz_storage_price;

#endif
