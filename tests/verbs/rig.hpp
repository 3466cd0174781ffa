// Drives the verbs plugin through its ABI, with both ends of each connection in this thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "heddle/provider_device_memory.h"
#include "support/checks.hpp"

namespace heddle::test {

using Overrides = std::map<std::string, std::string>;
using Data = std::vector<std::uint8_t>;

/// Bytes that differ for each seed.
Data pattern(std::size_t length, std::size_t seed);

/// The data paths that this rig's device has.
std::vector<std::string> paths();

/// One end of a connection, and the events that it has had.
struct End {
  const heddle_provider* table = nullptr;
  heddle_connection* connection = nullptr;
  heddle_address address{};
  bool connected = false;
  bool disconnected = false;
  bool released = false;
  int outages = 0;
  std::optional<heddle_error> error;
  std::deque<Data> messages;
  std::vector<const void*> completed;
  std::vector<const void*> returned;

  /// The first 16 bytes go as the header.
  [[nodiscard]] heddle_result inject(const Data& message, std::uint32_t flags = 0) const;
  void disconnect();
};

/// A transport.
class Node : private heddle_host {
 public:
  /// `error` is set if it does not open.
  explicit Node(const std::string& path, const Overrides& overrides = {});
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  End& create();
  /// Why the first device is listed as unusable, or nothing.
  [[nodiscard]] std::string listed_problem() const;
  /// Their names, best first.
  [[nodiscard]] std::vector<std::string> routes(std::uint32_t numa_node, std::uint32_t turn,
                                                const char* gpu = nullptr) const;
  /// How many the best route asks for.
  [[nodiscard]] std::uint32_t lanes() const;
  /// It is dropped with the node.
  const heddle_registration* pin(std::span<std::uint8_t> memory, std::uint32_t access);
  /// Likewise, for a GPU's memory. Null if it is refused, and `refusal` then says why.
  const heddle_registration* pin(const heddle_device_range& range, std::uint32_t access, heddle_error& refusal);
  /// Returns how many events there were.
  std::size_t poll();
  [[nodiscard]] bool arm() const { return table->arm(transport) != 0; }
  [[nodiscard]] int descriptor() const { return table->wait_descriptor(transport); }

  const heddle_provider* table = nullptr;
  heddle_transport* transport = nullptr;
  heddle_capabilities capabilities{.size = sizeof capabilities};
  std::optional<heddle_error> error;
  std::string log_text;
  std::string warnings;

 private:
  /// Names and lanes.
  [[nodiscard]] std::vector<std::pair<std::string, std::uint32_t>> list_routes(std::uint32_t numa_node,
                                                                               std::uint32_t turn,
                                                                               const char* gpu) const;

  Overrides settings_;
  std::list<End> ends_;
  std::vector<heddle_registration*> registrations_;
};

struct Link {
  End& near;
  End& far;
};

Link connect(Node& near, Node& far);

/// Polls the nodes until `done`, and sleeps whenever they allow it. So a lost wake-up fails the test.
void run_until(const std::vector<Node*>& nodes, const std::function<bool()>& done);

/// Connects the node to itself, destroys the far end, and gives the error that a message then meets.
heddle_error send_to_lost_peer(Node& node);

bool readable(int descriptor, int milliseconds);

/// Sends a message each way, and checks it.
void exchange(Node& near, Node& far, Link link, std::size_t length = 24);

}  // namespace heddle::test
