/* Many connections that do nothing but answer PINGs. */
#pragma once

#include "perf/bench/scale_load/peer.h"

/*
 * Opens `count`, spread over `port` and the next, since one has too few source ports. Prints a line
 * once each has also had a PING answered. On SIGUSR1, or after `seconds`, it tries them all again,
 * prints another and returns.
 */
void crowd_run(struct transport *transport, uint16_t port, uint32_t count, uint32_t seconds);
