#include "store/xml.h"

#include <expat.h>
#include <string.h>

typedef struct ParserState {
    XML_Parser parser;
    YzBuffer path;
    YzBuffer text;
    YzXmlVisitor visitor;
    void *context;
} ParserState;

static void on_start_element(void *context, const char *name, const char **)
{
    ParserState *state = context;

    yz_buffer_printf(&state->path, "/%s", name);
    state->text.size = 0;
}

static void on_end_element(void *context, const char *name)
{
    ParserState *state = context;

    state->visitor(state->context, state->path.data + 1, yz_buffer_get_text(&state->text));
    state->text.size = 0;
    state->path.size -= strlen(name) + 1;
    state->path.data[state->path.size] = '\0';
}

static void on_text(void *context, const char *text, int length)
{
    yz_buffer_append(&((ParserState *)context)->text, text, (size_t)length);
}

/* No store sends a DTD, and one could define entities with unbounded expansion. */
static void reject_doctype(void *context, const char *, const char *, const char *, int)
{
    XML_StopParser(((ParserState *)context)->parser, XML_FALSE);
}

bool yz_xml_visit(const YzBuffer *document, YzXmlVisitor visitor, void *context)
{
    ParserState state = {yz_check_allocation(XML_ParserCreate(nullptr)), .visitor = visitor,
                         .context = context};
    const char *start = yz_buffer_get_text(document);

    /* A slow CompleteMultipartUpload keeps the connection alive with blanks. */
    size_t blank_count = strspn(start, " \t\r\n");

    XML_SetUserData(state.parser, &state);
    XML_SetElementHandler(state.parser, on_start_element, on_end_element);
    XML_SetCharacterDataHandler(state.parser, on_text);
    XML_SetStartDoctypeDeclHandler(state.parser, reject_doctype);
    bool is_well_formed = XML_Parse(state.parser, start + blank_count,
                                    (int)(document->size - blank_count), XML_TRUE) == XML_STATUS_OK;
    XML_ParserFree(state.parser);
    yz_buffer_free(&state.path);
    yz_buffer_free(&state.text);
    return is_well_formed;
}

typedef struct PathSearch {
    const char *path;
    YzBuffer *text;
    bool is_found;
} PathSearch;

static void match_path(void *context, const char *path, const char *text)
{
    PathSearch *search = context;

    if (!search->is_found && strcmp(path, search->path) == 0) {
        search->is_found = true;
        yz_buffer_append(search->text, text, strlen(text));
    }
}

bool yz_xml_find(const YzBuffer *document, const char *path, YzBuffer *text)
{
    PathSearch search = {path, text, false};

    return yz_xml_visit(document, match_path, &search) && search.is_found;
}

void yz_xml_append_escaped(YzBuffer *document, const char *text)
{
    for (; *text; text++) {
        if (strchr("<>&\"'", *text))
            yz_buffer_printf(document, "&#%d;", *text);
        else
            yz_buffer_append(document, text, 1);
    }
}
