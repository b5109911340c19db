# PGXS repeats the compiler and flags that built the server. Those of a relocatable build, such as
# conda-forge's, need not exist on this machine.

ifneq ($(ENVIRONMENT_CC),)
CC = $(ENVIRONMENT_CC)
else ifeq ($(shell command -v $(firstword $(CC))),)
CC = gcc
endif

# Other compilers define __GNUC__ as 4, so they are rejected too.
ifneq ($(filter-out clean uninstall installcheck lint-% apply-format,$(or $(MAKECMDGOALS),all)),)
ifneq ($(shell test "$$(echo __GNUC__ | $(CC) -E -P -xc - 2>/dev/null)" -ge 16 2>/dev/null && echo yes),yes)
$(error yezzey is written in C23 and requires GCC 16 or later, which "$(CC)" is not; set CC to its path)
endif
endif

# A goal with no work but the test above.
check-compiler:
	@:

# Servers built against an old glibc include this header, which newer ones have folded away.
$(BUILD)/shim/xlocale.h:
	@mkdir -p $(@D)
	echo '#include <locale.h>' >$@

# $(call remember,TEXT) is the recipe of a file that changes only when TEXT does.
remember = @mkdir -p $(@D); echo '$(subst ',,$(1))' | cmp -s - $@ || echo '$(subst ',,$(1))' >$@

BUILD_FLAGS := $(bindir) $(CC) $(PG_CFLAGS) $(COPT) $(PLAIN_CFLAGS)

$(BUILD)/flags: FORCE
	$(call remember,$(BUILD_FLAGS))

build/linked: FORCE
	$(call remember,$(OBJS))

.PHONY: FORCE check-compiler
