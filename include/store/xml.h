/* Parses and escapes the XML of S3 and STS. */
#ifndef YZ_STORE_XML_H
#define YZ_STORE_XML_H

#include "common/buffer.h"

/* Called as each element closes, with a path such as "Error/Code" and the element's own text. */
typedef void (*YzXmlVisitor)(void *context, const char *path, const char *text);

/*
 * Calls `visitor` with `context` for each element of `document`. Returns false unless the document
 * is complete and well formed.
 */
[[nodiscard]] bool yz_xml_visit(const YzBuffer *document, YzXmlVisitor visitor, void *context);

/*
 * Appends to `text` the text of the first element at `path` in `document`. Returns false if there
 * is none, or if the document is malformed.
 */
bool yz_xml_find(const YzBuffer *document, const char *path, YzBuffer *text);

/* Appends `text` to `document`, with markup characters escaped. */
void yz_xml_append_escaped(YzBuffer *document, const char *text);

#endif
