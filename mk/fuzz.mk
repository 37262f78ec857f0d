# `make fuzz` runs each tests/fuzz/NAME_fuzz.c under libFuzzer, which needs clang. Inputs gather in
# build/fuzz/corpus, and one that fails is left in build/fuzz.

FUZZERS ?= $(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard tests/fuzz/*_fuzz.c))
FUZZ_SECONDS ?= 30

.PHONY: fuzz fuzz-pass
fuzz: all
	$(PYTHON) tests/fuzz/seed.py $(BUILD)/fuzz/corpus $(BUILD)/bin/kfarm
	$(MAKE) BUILD=$(BUILD)/fuzz CC=clang SANITIZE=fuzzer-no-link,address,undefined \
		CFLAGS='-O1 -g' fuzz-pass

fuzz-pass: $(FUZZERS:%=$(BUILD)/tests/%_fuzz)
	@failed=0; for name in $(FUZZERS); do \
		$(BUILD)/tests/$${name}_fuzz -max_total_time=$(FUZZ_SECONDS) -timeout=20 -verbosity=0 \
			-print_final_stats=1 -print_funcs=0 -artifact_prefix=$(BUILD)/$$name- \
			$(BUILD)/corpus/$$name && echo "fuzz $$name: ok" || failed=1; \
	done; exit $$failed

$(BUILD)/tests/%_fuzz: $(BUILD)/obj/tests/fuzz/%_fuzz.o $(FARM_OBJECTS) $(BUILD)/obj/common.a
	@mkdir -p $(@D)
	$(CC) -fsanitize=fuzzer $(ALL_LDFLAGS) $^ $(LIBS) -o $@
