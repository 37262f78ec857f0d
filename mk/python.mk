# The Python package's build back end (python/backend) calls `make dist`, and asks this first.

.PHONY: print-packages wheel
print-packages:
	@echo $(PACKAGES)

wheel:
	$(PYTHON) -m pip wheel --quiet --no-deps --wheel-dir $(BUILD)/wheel \
		--config-settings build=$(abspath $(BUILD)) .
