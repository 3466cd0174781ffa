// A plugin that passes everything on to the ofi plugin, or the file HEDDLE_TEST_INNER, but lets a test step in.
#pragma once

#include <functional>

#include "heddle/provider.h"

namespace heddle::test {

struct Meddling {
  std::function<void()> before_listing;
  std::function<void()> before_routing;  ///< Only for a provider that has routes.
  std::function<void()> before_opening;
  /// May rewrite a message, and change its length, just before it is sent.
  std::function<void(heddle_work&)> edit;
  /// Claims that local buffers need registration, and then refuses to register anything over this size.
  std::size_t largest_registration = 0;
  /// Claims that deregistering stops all access, so that puts and gets are the provider's own.
  bool claims_revoke = false;
  /// Completes the next message, but never sends it.
  bool lose_message = false;
  int deferred_writes = 0;
  int doorbells = 0;  ///< Calls of `ring`, and writes that did not defer theirs.
};

}  // namespace heddle::test

heddle::test::Meddling& heddle_test_meddling();
