# The goals for working on yezzey. T names the tests, benchmarks or files to work on; without it
# all of them are taken.

export PG_CONFIG

# Tests run with assertions; what is timed or packaged is a release build.
ifeq ($(filter demo bench deb,$(MAKECMDGOALS)),)
export ASSERTIONS ?= 1
endif

BUILD_GOAL = $(MAKE) -s $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

check demo bench:
	@scripts/install-tools $@
	+@scripts/$@ $(T)

stage:
	+@$(BUILD_GOAL) build-stage

regress isolation tap: stage
	@scripts/run-suite $@ $(T)

unit fuzz:
	+@$(BUILD_GOAL) build-$@
	@scripts/run-suite $@ $(T)

lint:
	+@$(BUILD_GOAL) --keep-going lint-format lint-shell lint-perl lint-layers lint-tidy

format:
	+@$(BUILD_GOAL) apply-format

# Both packages are made of the last commit.
RELEASE = yezzey-$(shell sed -n 's/^  "version": "\(.*\)",/\1/p' META.json)

dist:
	@mkdir -p build
	git archive --prefix=$(RELEASE)/ --output=build/$(RELEASE).zip HEAD

deb:
	@scripts/install-tools $@
	rm -rf build/deb
	mkdir -p build/deb
	git archive --prefix=$(RELEASE)/ HEAD | tar -x -C build/deb
	sed "s/PGVERSION/$$($(PG_CONFIG) --version | grep -oE '[0-9]+' | head -n 1)/" debian/control.in \
		>build/deb/$(RELEASE)/debian/control
	cd build/deb/$(RELEASE) && env -u MAKELEVEL MAKEFLAGS=-s dpkg-buildpackage --build=binary --no-sign
	@ls build/deb/postgresql-*-yezzey_*.deb

.PHONY: $(TASKS)
