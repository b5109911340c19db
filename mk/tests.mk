# Builds the test programs, and the private copy of the server that the tests run on.

STAGE = $(BUILD)/stage

# Unit tests and fuzzers link the layers that need no server, built with the sanitizers.
SANITIZED = build/sanitized
SANITIZE_CC = clang-22
SANITIZE = -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
STANDALONE_SOURCES = $(filter-out %/main.c %_test.c, \
	$(wildcard src/format/*.c src/crypto/*.c test/unit/*.c) $(PROXY_SOURCES))
STANDALONE_LIBS = $(PROXY_LIBS) -lzstd -lgpgme
UNIT_TESTS = $(patsubst %.c,$(SANITIZED)/%,$(wildcard test/unit/*_test.c))
FUZZERS = $(patsubst %.c,$(SANITIZED)/%,$(wildcard test/fuzz/*.c))

$(SANITIZED)/%.o: %.c
	@mkdir -p $(@D)
	$(SANITIZE_CC) $(PLAIN_CFLAGS) -O1 $(SANITIZE) -fsanitize=fuzzer-no-link $(PLAIN_CPPFLAGS) \
		-MMD -MP -c -o $@ $<

$(SANITIZED)/standalone.a: $(STANDALONE_SOURCES:%.c=$(SANITIZED)/%.o)
	rm -f $@
	ar qcs $@ $^

$(UNIT_TESTS): %: %.o $(SANITIZED)/standalone.a
	$(SANITIZE_CC) $(SANITIZE) -o $@ $^ $(STANDALONE_LIBS) -lcmocka

$(FUZZERS): %: %.o $(SANITIZED)/standalone.a
	$(SANITIZE_CC) $(SANITIZE) -fsanitize=fuzzer -o $@ $^ $(STANDALONE_LIBS) -lcmocka

# Programs on the PATH of tests and benchmarks: the fault proxy, and one for each test/programs/*.c.
FAULT_PROXY_SOURCES = $(wildcard test/fault_proxy/*.c)
SINGLE_FILE_PROGRAMS = $(patsubst test/programs/%.c,$(BUILD)/bin/%,$(wildcard test/programs/*.c))
TEST_PROGRAMS = $(SINGLE_FILE_PROGRAMS) $(BUILD)/bin/fault_proxy

$(BUILD)/bin/fault_proxy: $(FAULT_PROXY_SOURCES:%.c=$(BUILD)/plain/%.o)
	@mkdir -p $(@D)
	$(CC) $(PLAIN_LDFLAGS) -o $@ $^ -lssl -lcrypto -lm

$(BUILD)/plain/test/programs/%.o: PLAIN_CPPFLAGS += $(shell pkg-config --cflags libpq)

$(SINGLE_FILE_PROGRAMS): $(BUILD)/bin/%: $(BUILD)/plain/test/programs/%.o
	@mkdir -p $(@D)
	$(CC) $(PLAIN_LDFLAGS) -o $@ $^ -lpq $(PROXY_LIBS)

# The *.c of each test/modules/NAME/ are linked into the library NAME.so.
MODULE_SOURCES = $(wildcard test/modules/*/*.c)
TEST_MODULES = $(patsubst test/modules/%/,$(BUILD)/modules/%.so,$(sort $(dir $(MODULE_SOURCES))))

$(foreach module,$(TEST_MODULES),$(eval $(module): $(patsubst %.c,$(BUILD)/server/%.o, \
	$(wildcard test/modules/$(basename $(notdir $(module)))/*.c))))

$(TEST_MODULES):
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -o $@ $^

build-unit: $(UNIT_TESTS)
build-fuzz: $(FUZZERS)

# The example driver must also compile as C11, with only the installed headers.
INSTALLED_HEADER_FLAGS = -std=gnu11 -Werror=c11-c23-compat -D_GNU_SOURCE \
	-I'$(STAGE)$(includedir_server)' -isystem '$(includedir_server)' -idirafter '$(includedir)' \
	-idirafter $(BUILD)/shim

build-stage: all $(TEST_PROGRAMS) $(TEST_MODULES)
	scripts/copy-server '$(PG_CONFIG)' $(STAGE)
	$(MAKE) install DESTDIR=$(STAGE)
	sed 's,"smgr/driver.h","extension/yezzey/driver.h",' test/modules/test_smgr/test_smgr.c | \
		$(CC) $(INSTALLED_HEADER_FLAGS) -fsyntax-only -xc -
	$(INSTALL_SHLIB) $(TEST_MODULES) '$(STAGE)$(pkglibdir)'
	$(INSTALL_PROGRAM) $(TEST_PROGRAMS) $(STAGE)/bin/

.PHONY: build-unit build-fuzz build-stage
