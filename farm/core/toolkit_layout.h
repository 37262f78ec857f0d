/* Where NVRTC and its headers lie inside one installation. */
#ifndef FARM_CORE_TOOLKIT_LAYOUT_H
#define FARM_CORE_TOOLKIT_LAYOUT_H

#include "protocol/compile.h"

/* NVRTC's path under `root`, or null. The root is a toolkit, a conda environment, a system prefix,
 * a Python package folder, or the library's own folder. */
const char *layout_nvrtc(struct arena *arena, const char *root);
/* The builtins library that this NVRTC would load from its own folder, or null. */
const char *layout_builtins(struct arena *arena, const char *nvrtc);
/* The header folders that came with this NVRTC, and those of the installation at `root`. */
struct strings layout_includes_beside(struct arena *arena, const char *nvrtc);
struct strings layout_includes_under(struct arena *arena, const char *root);
/* The folder under `root` with the CUDA runtime, then that of its stubs if there is one. */
struct strings layout_runtime_folders(struct arena *arena, const char *root);
bool layout_has_header(struct arena *arena, struct strings includes, const char *name);

/* The paths under `dir` that match a shell pattern, highest version first. */
struct strings layout_glob(struct arena *arena, const char *dir, const char *pattern);
/* With links resolved; null when it does not exist. */
const char *layout_real_path(struct arena *arena, const char *path);

#endif
