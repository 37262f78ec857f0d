/* What a GPU can do at its highest clocks. NAN where that is not known. */
#ifndef FARM_TUNE_PEAKS_H
#define FARM_TUNE_PEAKS_H

#include "protocol/device.h"

double peak_gb_per_s(const struct device_info *device);
/* Dense. Types of one or two bytes are taken to use the tensor cores, and wider ones not to. */
double peak_tflop_per_s(const struct device_info *device, enum dtype dtype);
/* The launch limits that GPUs of a compute capability, such as 90, have. False if it is unknown. */
bool peak_limits(long capability, struct device_info *device);

#endif
