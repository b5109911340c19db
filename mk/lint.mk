# clang-tidy, again only for files that changed, or whose headers may have.

C_SOURCES = $(shell find src test -name '*.c')
C_HEADERS = $(shell find include src test -name '*.h')
PERL_SOURCES = $(shell find test -name '*.p[lm]'; grep -rlE '^#!.*perl' scripts test)
TIDY_FLAGS = -std=gnu23 -DUSE_ASSERT_CHECKING $(PLAIN_CPPFLAGS) -idirafter $(BUILD)/shim -isystem $(includedir_server) \
	-isystem $(includedir)

$(BUILD)/tidy/%.ok: %.c $(C_HEADERS) .clang-tidy | $(BUILD)/shim/xlocale.h
	@mkdir -p $(@D)
	clang-tidy-22 --quiet $< -- $(TIDY_FLAGS) >$@.log 2>&1 || { grep -v ' generated\.$$' $@.log; false; }
	touch $@

lint-tidy: $(patsubst %.c,$(BUILD)/tidy/%.ok,$(or $(T),$(C_SOURCES)))

lint-format:
	clang-format-22 --dry-run --Werror $(or $(T),$(C_SOURCES) $(C_HEADERS))

lint-shell:
	shellcheck .ci/run $$(grep -rlE '^#(!.*\b(ba)?sh| shellcheck)' scripts test)

lint-perl:
	perlcritic --quiet --profile .perlcriticrc $(or $(T),$(PERL_SOURCES))

lint-layers:
	scripts/check-layers

apply-format:
	clang-format-22 -i $(or $(T),$(C_SOURCES) $(C_HEADERS))

.PHONY: lint-tidy lint-format lint-shell lint-perl lint-layers apply-format
