// The plugin table of a data path. Its data calls go straight to the path's final classes.
#pragma once

#include <memory>

#include "heddle/provider.h"
#include "transport.hpp"

namespace heddle::verbs {

/// The calls that do not depend on the path. The others are null.
heddle_provider control_table() noexcept;

template <class PathTransport, class PathConnection>
heddle_provider table_for() noexcept {
  heddle_provider table = control_table();
  table.inject = [](heddle_connection* self, heddle_header header, const void* payload, std::size_t length,
                    std::uint32_t flags) noexcept {
    return static_cast<PathConnection*>(self)->inject(header, payload, length, flags);
  };
  table.inject_pair = [](heddle_connection* self, heddle_header header, const void* first, std::size_t first_length,
                         const void* second, std::size_t second_length) noexcept {
    return static_cast<PathConnection*>(self)->inject_pair(header, first, first_length, second, second_length);
  };
  table.inject_write = [](heddle_connection* self, const void* data, std::size_t length, std::uint64_t address,
                          std::uint64_t key, std::uint32_t flags) noexcept {
    return static_cast<PathConnection*>(self)->inject_write(data, length, address, key, flags);
  };
  if constexpr (requires { &PathConnection::inject_writes; }) {
    table.inject_writes = [](heddle_connection* self, const heddle_short_write* writes, std::size_t count,
                             std::size_t longest) noexcept {
      return static_cast<PathConnection*>(self)->inject_writes({writes, count}, longest);
    };
  }
  table.send = [](heddle_connection* self, const heddle_work* work) noexcept {
    return static_cast<PathConnection*>(self)->send(*work);
  };
  table.write = [](heddle_connection* self, const heddle_work* work) noexcept {
    return static_cast<PathConnection*>(self)->write(*work);
  };
  table.read = [](heddle_connection* self, const heddle_work* work) noexcept {
    return static_cast<PathConnection*>(self)->read(*work);
  };
  table.atomic = [](heddle_connection* self, const heddle_work* work, heddle_atomic_kind kind, std::uint64_t operand,
                    std::uint64_t expected) noexcept {
    return static_cast<PathConnection*>(self)->atomic(*work, kind, operand, expected);
  };
  table.flush = [](heddle_connection* self, void* context) noexcept {
    return static_cast<PathConnection*>(self)->flush(context);
  };
  table.ring = [](heddle_connection* self) noexcept { static_cast<PathConnection*>(self)->ring(); };
  table.poll = [](heddle_transport* self, heddle_event* events, std::size_t capacity) noexcept {
    return Transport::poll(*static_cast<PathTransport*>(self), events, capacity);
  };
  return table;
}

struct OpenPath {
  const char* name;
  const heddle_provider* table;
  std::unique_ptr<Transport> transport;
};

}  // namespace heddle::verbs
