# The worker's helper kernels, and the fake driver and NVML that tests load in place of NVIDIA's.

$(BUILD)/obj/worker/device/gpu.o: worker/device/helpers.ptx

# helpers.ptx is committed, so that kfarm builds with no toolkit. NVRTC12 is the path of a
# libnvrtc.so.12: CUDA 13 no longer writes PTX for older GPUs.
.PHONY: helpers-ptx
helpers-ptx:
	python3 worker/device/make_ptx.py $(NVRTC12)

TEST_PROGRAMS += $(BUILD)/tests/fake-gpu.so
$(BUILD)/tests/fake-gpu.so: $(call objects,tests/fakes/gpu/*.c)
	@mkdir -p $(@D)
	$(CC) -shared $(ALL_LDFLAGS) $^ -lm -o $@
unit-device: | $(BUILD)/tests/fake-gpu.so
