#pragma once

#include <string>

#include "match/receive_queue.hpp"

namespace heddle::detail {

/// What the matcher keeps for an `ExpectedPeer`.
struct Expectation {
  Expectation(std::string_view its_name, ReceiveTable& table) : name(its_name), receives(table, nullptr) {}

  const std::string name;
  ReceiveQueue receives;  ///< No message searches it, so none is indexed.
  Endpoint endpoint;
  Status refusal;
};

}  // namespace heddle::detail
