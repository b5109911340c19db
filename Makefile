# make, make install and make installcheck are plain PGXS. The goals in TASKS are for working on
# yezzey itself; docs/contributing.md describes them.

PG_CONFIG ?= pg_config
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" yezzey.control)

# These run without PGXS, which has a "check" of its own and may not be installed yet.
TASKS = check demo bench deb dist lint format stage unit fuzz regress isolation tap

ifneq ($(filter $(TASKS),$(MAKECMDGOALS)),)
include mk/tasks.mk
else

MAJOR := $(shell $(PG_CONFIG) --version | sed 's/^PostgreSQL \([0-9]*\).*/\1/')
ifeq ($(filter 15 16 17 18 19,$(MAJOR)),)
$(error yezzey needs PostgreSQL 15 to 19 and its development files; point PG_CONFIG at their pg_config)
endif
BUILD = build/pg$(MAJOR)

# src/common goes into both the program and the library.
find_sources = $(sort $(shell find $(1) -name '*.c'))
COMMON_SOURCES := $(call find_sources,src/common)
PROXY_SOURCES := $(call find_sources,src/common src/store src/yproxy)
SERVER_SOURCES := $(filter-out $(PROXY_SOURCES),$(call find_sources,src)) $(COMMON_SOURCES)
PROXY_OBJS = $(PROXY_SOURCES:%.c=$(BUILD)/plain/%.o)
PROXY = $(BUILD)/yproxy

EXTENSION = yezzey
MODULE_big = yezzey
OBJS = $(SERVER_SOURCES:%.c=$(BUILD)/server/%.o)
# CREATE EXTENSION runs the released 1.0 script and then the update, as an upgrade does.
BASE_SQL = sql/yezzey--1.0.sql
UPDATE_SQL = sql/yezzey--1.0--$(EXTVERSION).sql
DATA_built = $(BASE_SQL) $(UPDATE_SQL)
HEADERS = include/smgr/driver.h
EXTRA_CLEAN = build

REGRESS = $(sort $(basename $(notdir $(filter-out sql/yezzey--%,$(wildcard sql/*.sql)))))
REGRESS_OPTS = --load-extension=yezzey --encoding=UTF8 --no-locale
ISOLATION = $(sort $(basename $(notdir $(wildcard test/isolation/specs/*.spec))))
ISOLATION_OPTS = $(REGRESS_OPTS) --inputdir=test/isolation

FATAL_WARNINGS = $(if $(WERROR),-Werror)
# PostgreSQL supports assertions in an extension whether or not the server has them.
ASSERTION_FLAGS = $(if $(ASSERTIONS),-DUSE_ASSERT_CHECKING,-DNDEBUG)
PG_CPPFLAGS = -Iinclude -idirafter $(includedir) -idirafter $(BUILD)/shim
PG_CFLAGS = -std=gnu23 -g -Wno-declaration-after-statement -fno-semantic-interposition \
	$(FATAL_WARNINGS) $(ASSERTION_FLAGS)
SHLIB_LINK = -Wl,-Bsymbolic-functions -Wl,--build-id -lzstd -lcrypto -lgpgme -linih -lpq -lm

# For code that runs outside the server, and so takes none of its flags or libraries.
PLAIN_CPPFLAGS = -Iinclude -D_GNU_SOURCE
PLAIN_CFLAGS = -std=gnu23 -g -O2 -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers \
	-Wmissing-prototypes $(FATAL_WARNINGS) $(ASSERTION_FLAGS)
HARDENING = -D_FORTIFY_SOURCE=2 -fstack-protector-strong
PLAIN_LDFLAGS = -Wl,--as-needed -Wl,--build-id -Wl,-z,relro -Wl,-z,now -pthread
PROXY_LIBS = -lcurl -lcrypto -lexpat -ljansson -linih -lm

# PGXS would replace a CC from the environment with the server's.
ENVIRONMENT_CC := $(if $(filter environment,$(origin CC)),$(CC))

override with_llvm = no
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
include $(filter-out mk/tasks.mk,$(sort $(wildcard mk/*.mk)))

all: $(PROXY)

$(BUILD)/server/src/format/%.o $(BUILD)/server/src/exec/%.o: OPTIMIZE = -O3

$(BUILD)/server/%.o: %.c $(BUILD)/flags | $(BUILD)/shim/xlocale.h
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(OPTIMIZE) $(CPPFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/plain/%.o: %.c $(BUILD)/flags
	@mkdir -p $(@D)
	$(CC) $(PLAIN_CFLAGS) $(HARDENING) $(PLAIN_CPPFLAGS) -MMD -MP -c -o $@ $<

$(PROXY): $(PROXY_OBJS)
	$(CC) $(PLAIN_LDFLAGS) -o $@ $^ $(PROXY_LIBS)

# Each server version keeps its own objects; the library is linked from those asked for last.
$(shlib): build/linked

$(BASE_SQL): $(sort $(wildcard sql/install/*.sql)) sql/install
$(UPDATE_SQL): $(sort $(wildcard sql/update/*.sql)) sql/update
$(DATA_built):
	cat $(filter %.sql,$^) >$@

install: install-proxy
install-proxy: $(PROXY) installdirs
	$(INSTALL_PROGRAM) $(PROXY) '$(DESTDIR)$(pkglibdir)/yproxy'

# The installed driver.h includes "catalog/chunk.h", relative to its own directory.
INSTALLED_HEADER_DIRECTORY = $(DESTDIR)$(includedir_server)/extension/yezzey

install: install-chunk-header
install-chunk-header:
	$(MKDIR_P) '$(INSTALLED_HEADER_DIRECTORY)/catalog'
	$(INSTALL_DATA) include/catalog/chunk.h '$(INSTALLED_HEADER_DIRECTORY)/catalog/'

uninstall: uninstall-chunk-header
uninstall-chunk-header:
	rm -f '$(INSTALLED_HEADER_DIRECTORY)/catalog/chunk.h'

uninstall: uninstall-proxy
uninstall-proxy:
	rm -f '$(DESTDIR)$(pkglibdir)/yproxy'

.PHONY: install-proxy uninstall-proxy install-chunk-header uninstall-chunk-header

-include $(shell find $(BUILD) build/sanitized -name stage -prune -o -name '*.d' -print 2>/dev/null)

endif
