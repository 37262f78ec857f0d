/* The worker's answers to `compile` and `compiler_info`. */
#ifndef WORKER_COMPILE_COMPILE_H
#define WORKER_COMPILE_COMPILE_H

#include "protocol/compile.h"
#include "worker/common/handler.h"

handler_fn compile_handle, compile_handle_info;

#endif
