#include "farm/cli/command.h"
#include "farm/cli/output.h"

static kfarm_status run(struct call *call) {
    (void)call;
    return output_error(KFARM_ERROR_FAILED, "this command is not built yet");
}

const struct command COMMAND_GEMM_SUGGEST = {
    .name = "gemm suggest",
    .summary = "Suggest CUTLASS configs for a list of GEMM problems",
    .run = run,
};

const struct command COMMAND_GEMM_TUNE = {
    .name = "gemm tune",
    .summary = "Build, check and time the suggestions beside cuBLAS",
    .run = run,
};
