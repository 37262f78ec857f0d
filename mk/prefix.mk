# A program that links libkfarm.a looks for the worker under PREFIX. The stamp changes only when
# PREFIX does, so `make install PREFIX=DIR` rebuilds that one object.

.PHONY: check-prefix
$(BUILD)/gen/prefix: check-prefix
	@mkdir -p $(@D)
	@echo '$(PREFIX)' | cmp -s - $@ || echo '$(PREFIX)' >$@

$(BUILD)/obj/farm/core/toolkit.o: $(BUILD)/gen/prefix
$(BUILD)/obj/farm/core/toolkit.o: ALL_CFLAGS += -DKFARM_INSTALL_PREFIX='"$(PREFIX)"'
