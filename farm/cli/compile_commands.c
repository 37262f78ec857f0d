#include "farm/cli/command.h"
#include "farm/cli/output.h"

static kfarm_status run(struct call *call) {
    (void)call;
    return output_error(KFARM_ERROR_FAILED, "this command is not built yet");
}

const struct command COMMAND_COMPILE_COMMANDS = {
    .name = "compile-commands",
    .summary = "Write a compile_commands.json for modules",
    .run = run,
};
