# The man page and the completion scripts, which the command prints from its own tables.

MANUAL := $(BUILD)/gen/kfarm.1
COMPLETIONS := $(addprefix $(BUILD)/gen/completion.,bash zsh fish)

$(MANUAL): $(BUILD)/bin/kfarm
	@mkdir -p $(@D)
	$< manual >$@

$(COMPLETIONS): $(BUILD)/gen/completion.%: $(BUILD)/bin/kfarm
	@mkdir -p $(@D)
	$< completion $* >$@

install dist: $(MANUAL) $(COMPLETIONS)
