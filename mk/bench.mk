# Programs that the scripts in bench/ run. `make bench` builds them.

BENCH_PROGRAMS += $(BUILD)/bench/jobs

$(BUILD)/bench/jobs: $(BUILD)/obj/bench/jobs.o $(FARM_OBJECTS) $(BUILD)/obj/common.a
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) $^ $(LIBS) -o $@

BENCH_PROGRAMS += $(BUILD)/bench/search

$(BUILD)/bench/search: $(filter-out %/layout.o,$(call objects,bench/search.c farm/search/*.c)) \
		$(BUILD)/obj/common.a
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) $^ $(LIBS) -o $@
