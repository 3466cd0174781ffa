/* The extension through which a provider offers several ways out of a host, such as one for each port of its cards.
 *
 * A worker opens a transport for each route that it comes to use. A handshake tries pairs of the two sides' routes,
 * best first, before it goes on to the next provider. So the dialler's CONNECTED should mean that the path has carried
 * a packet, and its FAILED should come within seconds. The listener's CONNECTED must need nothing from the dialler,
 * which is told to connect only afterwards.
 */
#ifndef HEDDLE_PROVIDER_ROUTES_H
#define HEDDLE_PROVIDER_ROUTES_H

#include "heddle/provider.h"

#ifdef __cplusplus
extern "C" {
#endif

#define HEDDLE_ROUTES "routes"

typedef struct heddle_route_params {
  size_t size;
  const heddle_open_params* open; /* as for `open`, with the worker's own choice of device, and no set-up thread */
  uint32_t numa_node;             /* the worker's */
  uint32_t turn;                  /* consecutive for the workers of a process, which should spread over equal routes */
  const char* gpu;                /* the PCI address of the GPU that the routes should be near, if any, or NULL */
} heddle_route_params;

typedef struct heddle_route {
  size_t size;
  const char* name;     /* never empty; `open` gets it as `device` */
  heddle_address place; /* where it is on the network, for `reach`; it never leaves the process */
  uint32_t lanes;       /* how many connections to one peer it takes to fill the port, up to 4; 0 counts as 1 */
  /* 1 if the control socket runs over the same port, and would fail with it. A second lane then opens at once. */
  uint32_t carries_control;
} heddle_route;

typedef void (*heddle_route_visitor)(void* visitor, const heddle_route* route);

typedef enum heddle_reach {
  HEDDLE_REACH_NONE = 0,  /* no packet could pass */
  HEDDLE_REACH_MAYBE = 1, /* on another subnet */
  HEDDLE_REACH_SUBNET = 2
} heddle_reach;

/* Both calls are needed, and thread-safe. */
typedef struct heddle_routes {
  size_t size;
  /* Visits the usable routes, best first. Fails if there is none, saying why. May block. */
  heddle_result (*list)(const heddle_route_params* params, heddle_route_visitor visit, void* visitor,
                        heddle_error* error);
  /* Judges a connection's address from a route's place. `peer` may have come over the network: check it. */
  heddle_reach (*reach)(const heddle_address* place, const heddle_address* peer);
} heddle_routes;

#ifdef __cplusplus
}
#endif

#endif
