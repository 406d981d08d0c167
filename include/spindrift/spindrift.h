/* Spindrift's C interface: reliable remote write, read, send and atomics over Ultra Ethernet Transport. */
#ifndef SPINDRIFT_SPINDRIFT_H
#define SPINDRIFT_SPINDRIFT_H

#include "spindrift/verbs.h"

#endif
