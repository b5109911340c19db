/* Keeps the changes of the extension's catalogs out of logical decoding. */
#ifndef YZ_CATALOG_DECODING_H
#define YZ_CATALOG_DECODING_H

/* Installs the filter. Call from _PG_init. */
void yz_decoding_init(void);

#endif
