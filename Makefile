# `make` builds the command, the worker and the library. The files in mk/ add the other targets:
# install.mk, bench.mk, test.mk and lint.mk.

BUILD ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
OBJCOPY ?= objcopy
NM ?= nm
PYTHON ?= $(firstword $(wildcard $(CURDIR)/build/venv/bin/python) python3)
# For example address,undefined. Give each such build its own BUILD.
SANITIZE ?=

VERSION := $(shell sed -n 's/.*define KFARM_VERSION "\(.*\)"/\1/p' include/kfarm/common.h)
SONAME := libkfarm.so.0

# msgpack-c calls itself msgpack up to version 5 and msgpack-c from 6.
MSGPACK := $(shell $(PKG_CONFIG) --exists msgpack-c 2>/dev/null && echo msgpack-c || echo msgpack)
PACKAGES := $(MSGPACK) jansson libcrypto libzstd hiredis
# rediss:// needs hiredis's TLS library, which came with version 1.0.
TLS_PACKAGES := $(shell $(PKG_CONFIG) --exists hiredis_ssl libssl 2>/dev/null \
	&& echo hiredis_ssl libssl)
PACKAGES += $(TLS_PACKAGES)
# A shared libarchive brings every format's library with it, libxml2 and ICU among them: tens of
# megabytes to ship, and milliseconds at each start. So where there is a static one, the few
# functions that tar.c reaches are linked into its object and hidden there. ARCHIVE_STATIC= (empty)
# links the shared library instead.
ARCHIVE_STATIC ?= $(wildcard \
	$(shell $(PKG_CONFIG) --variable=libdir libarchive 2>/dev/null)/libarchive.a)
LINKED_PACKAGES := $(PACKAGES) $(if $(ARCHIVE_STATIC),,libarchive)
PACKAGES += libarchive

INCLUDES := -I. -Iinclude -I$(BUILD)/gen -D_GNU_SOURCE \
	$(if $(TLS_PACKAGES),-DKFARM_HAS_HIREDIS_SSL) \
	$(shell $(PKG_CONFIG) --cflags-only-I $(PACKAGES) 2>/dev/null)
SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
	-fno-omit-frame-pointer)
ALL_CFLAGS = -std=c11 -Wall -Wextra -fPIC -fvisibility=hidden -pthread $(INCLUDES) \
	$(SANITIZE_FLAGS) $(CPPFLAGS) $(CFLAGS)
ALL_LDFLAGS = -pthread -Wl,--as-needed $(SANITIZE_FLAGS) $(LDFLAGS)
LIBS := $(shell $(PKG_CONFIG) --libs $(LINKED_PACKAGES) 2>/dev/null) -ldl -lm

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(wildcard $(1))))
BASE_OBJECTS := $(call objects,base/*.c)
COMMON_OBJECTS := $(BASE_OBJECTS) $(call objects,driver/*.c protocol/*.c cache/*.c cache/*/*.c \
	device/*.c compilers/*/*.c)
CLI_OBJECTS := $(call objects,cli/*.c cli/*/*.c)
FARM_OBJECTS := $(call objects,farm/*/*.c farm/*/*/*.c compilers/*/farm/*.c gemm/*.c)
WORKER_OBJECTS := $(call objects,serving/*.c worker/*.c worker/*/*.c compilers/*/worker/*.c)
HEADERS := $(patsubst share/%,$(BUILD)/share/kfarm/%,$(wildcard share/include/*))
SCHEMA := $(BUILD)/share/kfarm/spec.schema.json
LAUNCHERS := $(patsubst share/%,$(BUILD)/share/kfarm/%,$(wildcard share/launchers/*))
GEMM_SOURCES := $(patsubst share/%,$(BUILD)/share/kfarm/%,$(wildcard share/modules/cutlass-gemm/*))
PYTHON_PACKAGE := $(patsubst %,$(BUILD)/share/kfarm/%,$(shell find python/kfarm -name '*.py'))

TAR_OBJECT := $(BUILD)/obj/cache/bundle/tar.o
ifneq ($(ARCHIVE_STATIC),)
COMMON_OBJECTS := $(patsubst $(TAR_OBJECT),$(TAR_OBJECT:.o=-whole.o),$(COMMON_OBJECTS))
endif

define link
@mkdir -p $(@D)
$(CC) $(ALL_LDFLAGS) $^ $(LIBS) -o $@
endef

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/bin/kfarm $(BUILD)/bin/kfarm-worker $(BUILD)/lib/libkfarm.so \
	$(BUILD)/lib/libkfarm.a $(HEADERS) $(SCHEMA) $(GEMM_SOURCES) $(PYTHON_PACKAGE) \
	$(BUILD)/bin/kfarm-cc $(LAUNCHERS)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

# Stripping drops the undefined names that the discarded formats leave behind.
$(TAR_OBJECT:.o=-whole.o): $(TAR_OBJECT) $(ARCHIVE_STATIC)
	$(LD) -r --gc-sections $$($(NM) -g --defined-only $< | sed 's/.* /-u /') $^ -o $@
	$(OBJCOPY) --wildcard --keep-global-symbol='tar_*' --strip-unneeded $@

# The library that the worker preloads into compilers. It runs inside other programs, so it takes no
# sanitizer, and the worker carries its bytes.

$(BUILD)/gen/file_tracer.so: $(wildcard compilers/observer/file_tracer/*) compilers/observer/sighting.h
	@mkdir -p $(@D)
	$(CC) -std=c11 -Wall -Wextra -O2 -I. -D_GNU_SOURCE -fPIC -shared -s -Wl,--as-needed \
		$(filter %.c,$^) -ldl -o $@

$(BUILD)/obj/compilers/observer/journal.o: $(BUILD)/gen/file_tracer.so
$(BUILD)/obj/compilers/observer/journal.o: ALL_CFLAGS += -Wa,-I$(BUILD)/gen

# A program that links libkfarm.a looks for the worker under PREFIX. The stamp changes only when
# PREFIX does, so `make install PREFIX=DIR` rebuilds that one object.

.PHONY: check-prefix
$(BUILD)/gen/prefix: check-prefix
	@mkdir -p $(@D)
	@echo '$(PREFIX)' | cmp -s - $@ || echo '$(PREFIX)' >$@

$(BUILD)/obj/farm/core/installation.o: $(BUILD)/gen/prefix
$(BUILD)/obj/farm/core/installation.o: ALL_CFLAGS += -DKFARM_INSTALL_PREFIX='"$(PREFIX)"'

$(BUILD)/obj/device/gpu.o: device/helpers.ptx

# The library carries the fixed parts of what `kfarm export` writes.
$(BUILD)/obj/farm/export/source.o: $(wildcard farm/export/*.inc)
$(BUILD)/obj/driver/stopwatch.o: driver/stopwatch.ptx

# helpers.ptx is committed, so that kfarm builds with no toolkit. NVRTC12 is the path of a
# libnvrtc.so.12: CUDA 13 no longer writes PTX for older GPUs.
.PHONY: helpers-ptx
helpers-ptx:
	python3 device/make_ptx.py $(NVRTC12)

$(BUILD)/obj/common.a: $(COMMON_OBJECTS)
	@rm -f $@
	$(AR) rcs $@ $^

# One object in which only kfarm_* is global, so the static library's own names cannot clash with
# its host's, and the command cannot reach past the public header.
$(BUILD)/obj/libkfarm.o: $(FARM_OBJECTS) $(BUILD)/obj/common.a
	$(LD) -r $^ -o $@
	$(OBJCOPY) --localize-hidden $@

$(BUILD)/lib/libkfarm.a: $(BUILD)/obj/libkfarm.o
	@mkdir -p $(@D) && rm -f $@
	$(AR) rcs $@ $<

$(BUILD)/lib/$(SONAME): $(BUILD)/obj/libkfarm.o
	@mkdir -p $(@D)
	$(CC) -shared -Wl,-soname,$(SONAME) $(ALL_LDFLAGS) $< $(LIBS) -o $@

$(BUILD)/lib/libkfarm.so: $(BUILD)/lib/$(SONAME)
	ln -sf $(SONAME) $@

$(BUILD)/bin/kfarm: $(CLI_OBJECTS) $(BASE_OBJECTS) $(BUILD)/lib/libkfarm.a
	$(link)

$(BUILD)/bin/kfarm-cc: $(call objects,compilers/launcher/program/*.c serving/*.c) $(FARM_OBJECTS) \
		$(BUILD)/obj/common.a
	$(link)

# -rdynamic lets NVRTC see the worker's own fopen and stat (compilers/nvrtc/worker/interpose.c).
$(BUILD)/bin/kfarm-worker: $(WORKER_OBJECTS) $(BUILD)/obj/common.a
	@mkdir -p $(@D)
	$(CC) -rdynamic $(ALL_LDFLAGS) $^ $(LIBS) -o $@

# `kfarm run` brings the Python package to the program that it runs.
$(BUILD)/share/kfarm/python/%: python/%
	@mkdir -p $(@D)
	cp $< $@

# kfarm finds the kernel headers and the GEMM module's sources beside its worker.
$(BUILD)/share/kfarm/%: share/%
	@mkdir -p $(@D)
	cp $< $@

clean:
	rm -rf $(BUILD)

include mk/install.mk mk/bench.mk mk/test.mk mk/lint.mk

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
