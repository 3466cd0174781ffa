/// The whole C++ API.
#pragma once

#include "heddle/active_message.hpp"
#include "heddle/context.hpp"
#include "heddle/counters.hpp"
#include "heddle/detail.hpp"
#include "heddle/endpoint.hpp"
#include "heddle/key.hpp"
#include "heddle/listener.hpp"
#include "heddle/mailbox.hpp"
#include "heddle/memory.hpp"
#include "heddle/message.hpp"
#include "heddle/operation.hpp"
#include "heddle/options.hpp"
#include "heddle/region.hpp"
#include "heddle/settings.hpp"
#include "heddle/status.hpp"
#include "heddle/worker.hpp"
