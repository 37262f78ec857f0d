# The worker that misbehaves on request, for the pool's tests.

TEST_PROGRAMS += $(BUILD)/tests/scripted-worker
$(BUILD)/tests/scripted-worker: $(call objects,tests/fakes/scripted_worker.c worker/serve.c \
		worker/common/watchdog.c) $(BUILD)/obj/common.a
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) $^ $(LIBS) -o $@

$(patsubst %,$(BUILD)/tests/%_threads_test,pool pool_host farm): | $(BUILD)/tests/scripted-worker
