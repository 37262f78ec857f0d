/* What the files of the preloaded library share. */
#ifndef COMPILERS_OBSERVER_FILE_TRACER_FILE_TRACER_H
#define COMPILERS_OBSERVER_FILE_TRACER_FILE_TRACER_H

#include "compilers/observer/sighting.h"

/* Null in a process that was given none. */
__attribute__((visibility("hidden"))) struct journal *get_journal(void);

#endif
