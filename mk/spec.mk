# The expression evaluator as a program, for comparing it with Python.

TEST_PROGRAMS += $(BUILD)/tests/evaluate

$(BUILD)/tests/evaluate: $(call objects,tests/fakes/evaluate.c farm/spec/expr/*.c \
		farm/spec/datum.c farm/spec/words.c) $(BUILD)/obj/common.a
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) $^ $(LIBS) -o $@
