#pragma once

#include <cstdint>
#include <string>

namespace blockstore {

struct ServerOptions {
  std::string file;
  std::uint64_t size = 0;
  std::string address = "127.0.0.1:7400";
  unsigned threads = 1;
  std::size_t slots = 64;
  unsigned max_clients = 64;
  bool in_place = false;
};

/// Prints the address, serves until SIGINT or SIGTERM, and drains.
void serve(const ServerOptions& options);

}  // namespace blockstore
