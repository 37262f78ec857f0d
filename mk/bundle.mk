# A shared libarchive brings every format's library with it, libxml2 and ICU among them: tens of
# megabytes to ship, and milliseconds at each start. So where there is a static one, the few
# functions that tar.c reaches are linked into its object and hidden there. ARCHIVE_STATIC= (empty)
# links the shared library instead.

ARCHIVE_STATIC ?= $(wildcard $(shell $(PKG_CONFIG) --variable=libdir libarchive 2>/dev/null)/libarchive.a)
NM ?= nm
PACKAGES += libarchive
INCLUDES += $(shell $(PKG_CONFIG) --cflags-only-I libarchive 2>/dev/null)

ifeq ($(ARCHIVE_STATIC),)
LIBS += $(shell $(PKG_CONFIG) --libs libarchive 2>/dev/null)
else
TAR_OBJECT := $(BUILD)/obj/cache/bundle/tar.o
COMMON_OBJECTS := $(patsubst $(TAR_OBJECT),$(TAR_OBJECT:.o=-whole.o),$(COMMON_OBJECTS))

# Stripping drops the undefined names that the discarded formats leave behind.
$(TAR_OBJECT:.o=-whole.o): $(TAR_OBJECT) $(ARCHIVE_STATIC)
	$(LD) -r --gc-sections $$($(NM) -g --defined-only $< | sed 's/.* /-u /') $^ -o $@
	$(OBJCOPY) --wildcard --keep-global-symbol='tar_*' --strip-unneeded $@
endif
