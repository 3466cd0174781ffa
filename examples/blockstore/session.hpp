#pragma once

#include <cstdint>
#include <deque>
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

/// The server's side of one client.
class Session {
 public:
  Session(const Store& store, heddle::Endpoint client);

  void take(heddle::Message message);
  /// Until it is, callbacks and transfers refer to it, and it may be destroyed only after its worker.
  [[nodiscard]] bool is_idle() const { return free_slots_.size() == store_.slots; }
  /// Why the server dropped the client, if it did.
  [[nodiscard]] const heddle::Status& offence() const { return offence_; }

 private:
  using Slot = std::uint32_t;

  [[nodiscard]] bool has_room() const;
  void start(const heddle::Message& message);
  void carry_out(const Request& request, Slot slot);
  void read(heddle::Bytes block, const heddle::Key& key, std::uint16_t ticket, Slot slot);
  void write(heddle::MutableBytes block, const heddle::Key& key, std::uint16_t ticket, Slot slot);
  void finish_with(heddle::Operation<> answer, Slot slot);
  void finish(const heddle::Status& status, Slot slot);
  void drop_client(const heddle::Status& why);

  Store store_;
  heddle::Endpoint client_;
  heddle::Memory buffers_;  // one for each slot
  std::vector<Slot> free_slots_;
  std::size_t staged_bytes_ = 0;  // on their way into those buffers
  // Heddle counts these against the client's protocol.unexpected_budget, and then makes it wait.
  std::deque<heddle::Message> waiting_;
  heddle::Status offence_;
};

}  // namespace blockstore
