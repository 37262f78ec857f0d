# Each tests/unit/NAME_test.c is a cmocka program, and `make unit-NAME` runs it. The other .c files
# there are helpers that they share.

UNITS := $(patsubst tests/unit/%_test.c,%,$(wildcard tests/unit/*_test.c))
UNIT_HELPERS := $(filter-out %_test.o,$(call objects,tests/unit/*.c))

# Everything but the programs' entry points, and the libc functions that the worker replaces.
$(BUILD)/obj/internal.a: $(COMMON_OBJECTS) $(FARM_OBJECTS) $(UNIT_HELPERS) \
		$(filter-out %/main.o %/interpose.o,$(WORKER_OBJECTS) $(CLI_OBJECTS))
	@rm -f $@
	$(AR) qcsT $@ $^

$(BUILD)/obj/tests/%.o: ALL_CFLAGS += -DTEST_BUILD_DIR='"$(abspath $(BUILD))"' \
	-DTEST_SOURCE_DIR='"$(CURDIR)"'

$(BUILD)/tests/%_test: $(BUILD)/obj/tests/unit/%_test.o $(BUILD)/obj/internal.a
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) $^ $(LIBS) -lcmocka -o $@

.PHONY: unit
unit: $(addprefix unit-,$(UNITS))
unit-%: $(BUILD)/tests/%_test
	$<
