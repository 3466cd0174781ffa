// What the C handles of the call layer are, where more than one file needs them.
#pragma once

#include "c/posting.hpp"
#include "heddle/rpc.hpp"

struct heddle_reply : heddle::rpc::Reply {};
struct heddle_metrics : heddle::rpc::Metrics {};
