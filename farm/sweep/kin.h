/* Configs are kin if only their kernel's template arguments differ, so one program can hold them.
 */
#ifndef FARM_SWEEP_KIN_H
#define FARM_SWEEP_KIN_H

#include "farm/sweep/state.h"

/* Tells the order which of its items are kin, and begins its batching if any are. */
void kin_find(const kfarm_sweep *sweep, struct order *order);

#endif
