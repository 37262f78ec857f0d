# What the units of the embedding API run.

$(patsubst %,unit-%_threads,embed launch jobs): | all $(BUILD)/tests/fake-gpu.so \
	$(BUILD)/tests/scripted-worker
