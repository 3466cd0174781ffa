/* The whole C API, for C11 and later. heddle/c/base.h gives the rules that every call follows. */
#ifndef HEDDLE_HEDDLE_H
#define HEDDLE_HEDDLE_H

#include "heddle/c/active_message.h"
#include "heddle/c/base.h"
#include "heddle/c/connection.h"
#include "heddle/c/context.h"
#include "heddle/c/counters.h"
#include "heddle/c/memory.h"
#include "heddle/c/message.h"
#include "heddle/c/one_sided.h"
#include "heddle/c/operation.h"
#include "heddle/c/packet.h"
#include "heddle/c/packet_types.h"
#include "heddle/c/peer.h"
#include "heddle/c/region.h"
#include "heddle/c/rpc.h"
#include "heddle/c/settings.h"
#include "heddle/c/worker.h"

#endif
