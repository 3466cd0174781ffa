#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "disk.hpp"
#include "protocol.hpp"

namespace blockstore {

/// What all of a server's threads share.
struct Store {
  const heddle::Context& context;
  const Disk& disk;
  std::uint32_t slots;
  bool in_place;  ///< Writes go straight to the file, not through their slot's buffer.
};

/// The server's side of one client. Each callback holds it, so its buffers outlive the transfers that use them.
class Session : public std::enable_shared_from_this<Session> {
 public:
  Session(const Store& store, heddle::Endpoint client);

  void take(heddle::Message message);
  /// Why the server dropped the client, if it did.
  [[nodiscard]] const heddle::Status& offence() const { return offence_; }

 private:
  void start(const heddle::Message& message);
  void carry_out(const Request& request, std::uint32_t slot);
  void read(heddle::Bytes block, const heddle::Key& key, std::uint16_t ticket, std::uint32_t slot);
  void write(heddle::MutableBytes block, const heddle::Key& key, std::uint16_t ticket, std::uint32_t slot);
  void finish_with(heddle::Operation<> answer, std::uint32_t slot);
  /// Drops the client unless all is well.
  bool is_well(const heddle::Status& status);

  Store store_;
  heddle::Endpoint client_;
  heddle::Memory buffers_;  // one for each slot
  std::vector<std::uint32_t> free_slots_;
  // Heddle counts these against the client's protocol.unexpected_budget, and then makes it wait.
  std::deque<heddle::Message> waiting_;
  heddle::Status offence_;
};

}  // namespace blockstore
