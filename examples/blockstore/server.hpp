#pragma once

#include <cstdint>
#include <string>

namespace blockstore {

struct ServerOptions {
  std::string file;
  std::uint64_t size = 0;
  std::string address = "127.0.0.1:7400";
  unsigned threads = 1;
  std::uint32_t slots = 32;
  unsigned max_clients = 64;
  bool in_place = false;
};

/// Prints the address, and serves until SIGINT or SIGTERM.
void serve(const ServerOptions& options);

}  // namespace blockstore
