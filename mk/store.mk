# The library that tests preload to make file calls fail. It is never sanitized: it runs before a
# sanitizer's run time is ready.

TEST_PROGRAMS += $(BUILD)/tests/inject.so
$(BUILD)/tests/inject.so: tests/fakes/inject.c
	@mkdir -p $(@D)
	$(CC) -std=c11 -Wall -Wextra -D_GNU_SOURCE -U_FORTIFY_SOURCE -O1 -fPIC -shared $< -o $@
